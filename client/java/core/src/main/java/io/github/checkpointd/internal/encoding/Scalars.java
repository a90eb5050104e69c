package io.github.checkpointd.internal.encoding;

import com.google.protobuf.ByteString;
import io.github.checkpointd.Opaque;
import java.io.File;
import java.math.BigDecimal;
import java.math.BigInteger;
import java.net.URI;
import java.nio.ByteBuffer;
import java.nio.file.FileSystems;
import java.nio.file.Path;
import java.time.DateTimeException;
import java.time.Duration;
import java.time.Instant;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.time.LocalTime;
import java.time.OffsetDateTime;
import java.time.Period;
import java.time.ZoneId;
import java.time.ZoneOffset;
import java.time.ZonedDateTime;
import java.time.format.DateTimeFormatter;
import java.util.Date;
import java.util.Locale;
import java.util.Map;
import java.util.UUID;
import java.util.function.Function;

/** The JDK's small value types. */
final class Scalars {
  private static final String ZONED = "java.time.ZonedDateTime ";
  // BigDecimal parses in quadratic time.
  private static final int MAX_DECIMAL_LENGTH = 20_000;

  private static final Map<String, Function<String, Object>> TEXTUAL =
      Map.of(
          URI.class.getName(),
          URI::create,
          File.class.getName(),
          File::new,
          Path.class.getName(),
          Path::of,
          Duration.class.getName(),
          Duration::parse,
          Period.class.getName(),
          Period::parse,
          LocalTime.class.getName(),
          LocalTime::parse,
          Character.class.getName(),
          text -> text.charAt(0));

  private Scalars() {}

  /** Returns null if the value is not of one of these types. */
  static Object toTree(Object value) {
    String type = value.getClass().getName();
    if (value instanceof UUID id) {
      var bytes = ByteBuffer.allocate(16);
      bytes.putLong(id.getMostSignificantBits()).putLong(id.getLeastSignificantBits());
      return new Extension(Extension.UUID, ByteString.copyFrom(bytes.array()));
    } else if (value instanceof BigDecimal number) {
      return Extension.text(Extension.DECIMAL, number.toString());
    } else if (value instanceof LocalDate date) {
      return Extension.text(Extension.DATE, date.toString());
    } else if (value instanceof LocalDateTime time) {
      return Extension.text(Extension.DATE_TIME, iso(time));
    } else if (value instanceof OffsetDateTime time) {
      String offset = time.getOffset().getId().replace("Z", "+00:00");
      return Extension.text(Extension.DATE_TIME, iso(time.toLocalDateTime()) + offset);
    } else if (value instanceof Path path && path.getFileSystem() == FileSystems.getDefault()) {
      return Extension.record(Extension.JAVA, Path.class.getName(), path.toString());
    } else if (value instanceof Instant time && hasDate(time)) {
      return Extension.record(Extension.JAVA, type, toTree(time.atOffset(ZoneOffset.UTC)));
    } else if (value instanceof ZonedDateTime time) {
      return Extension.record(
          Extension.JAVA, ZONED + time.getZone(), toTree(time.toOffsetDateTime()));
    } else if (value.getClass() == Date.class) {
      return Extension.record(
          Extension.JAVA, type, toTree(((Date) value).toInstant().atOffset(ZoneOffset.UTC)));
    } else if (value instanceof Short || value instanceof Byte) {
      return Extension.record(Extension.JAVA, type, ((Number) value).intValue());
    } else if (value instanceof BigInteger number) {
      if (number.bitLength() < Long.SIZE) {
        return Extension.record(Extension.JAVA, type, Packing.narrow(number));
      }
      return number.signum() > 0 && number.bitLength() == Long.SIZE
          ? number
          : Extension.record(Extension.JAVA, type, toTree(new BigDecimal(number)));
    }
    return TEXTUAL.containsKey(type)
        ? Extension.record(Extension.JAVA, type, value.toString())
        : null;
  }

  /** The first and the last year of Instant have no date. */
  private static boolean hasDate(Instant time) {
    return !time.isBefore(LocalDateTime.MIN.toInstant(ZoneOffset.UTC))
        && !time.isAfter(LocalDateTime.MAX.toInstant(ZoneOffset.UTC));
  }

  private static String iso(LocalDateTime time) {
    String seconds = DateTimeFormatter.ISO_LOCAL_DATE_TIME.format(time.withNano(0));
    int nanos = time.getNano();
    if (nanos == 0) {
      return seconds;
    }
    String fraction = String.format(Locale.ROOT, ".%09d", nanos);
    return seconds + (nanos % 1000 == 0 ? fraction.substring(0, 7) : fraction);
  }

  /** What Java has no type for, such as a decimal NaN, stays opaque. */
  static Object fromExtension(Extension extension) {
    ByteString payload = extension.payload();
    try {
      if (extension.code() == Extension.DATE_TIME) {
        return DateTimeFormatter.ISO_DATE_TIME.parseBest(
            payload.toStringUtf8(), OffsetDateTime::from, LocalDateTime::from);
      } else if (extension.code() == Extension.DATE) {
        return LocalDate.parse(payload.toStringUtf8());
      } else if (extension.code() == Extension.UUID) {
        if (payload.size() != 16) {
          throw Packing.damaged("a UUID is not 16 bytes long");
        }
        ByteBuffer bytes = payload.asReadOnlyByteBuffer();
        return new UUID(bytes.getLong(), bytes.getLong());
      } else if (extension.code() == Extension.DECIMAL && payload.size() <= MAX_DECIMAL_LENGTH) {
        return new BigDecimal(payload.toStringUtf8());
      }
    } catch (DateTimeException e) {
      throw Packing.damaged("a date or time is not ISO 8601");
    } catch (NumberFormatException e) {
      return new Opaque(extension.code(), payload.toByteArray());
    }
    return new Opaque(extension.code(), payload.toByteArray());
  }

  /** Returns null if the type is not one of these, and throws if the value does not fit it. */
  static Object fromRecord(String type, Object value) {
    if (type.startsWith(ZONED)) {
      return ((OffsetDateTime) value).atZoneSameInstant(ZoneId.of(type.substring(ZONED.length())));
    }
    return switch (type) {
      case "java.time.Instant" -> ((OffsetDateTime) value).toInstant();
      case "java.util.Date" -> Date.from(((OffsetDateTime) value).toInstant());
      case "java.lang.Short" -> ((Number) value).shortValue();
      case "java.lang.Byte" -> ((Number) value).byteValue();
      case "java.math.BigInteger" -> new BigInteger(value.toString());
      default -> TEXTUAL.containsKey(type) ? TEXTUAL.get(type).apply((String) value) : null;
    };
  }
}
