package io.github.checkpointd.internal.transport;

import com.google.common.base.Throwables;
import com.google.protobuf.Any;
import com.google.protobuf.InvalidProtocolBufferException;
import com.google.rpc.ErrorInfo;
import io.github.checkpointd.AccessDeniedException;
import io.github.checkpointd.AlreadyExistsException;
import io.github.checkpointd.CheckpointdException;
import io.github.checkpointd.ConflictException;
import io.github.checkpointd.DataLossException;
import io.github.checkpointd.HeldException;
import io.github.checkpointd.InvalidArgumentException;
import io.github.checkpointd.KeyMissingException;
import io.github.checkpointd.LeaseHeldException;
import io.github.checkpointd.LeaseLostException;
import io.github.checkpointd.LimitExceededException;
import io.github.checkpointd.NotFoundException;
import io.github.checkpointd.StoreFullException;
import io.github.checkpointd.UnavailableException;
import io.grpc.Status;
import io.grpc.StatusRuntimeException;
import io.grpc.protobuf.StatusProto;
import java.net.ConnectException;
import java.net.UnknownHostException;
import java.security.cert.CertificateException;
import java.time.Duration;
import java.util.regex.Pattern;
import javax.net.ssl.SSLHandshakeException;

/** Turns a gRPC status into the exception that users see. */
public final class Statuses {
  /** The server no longer has a value that a write named. */
  public static final class ValueNotHeld extends CheckpointdException {
    ValueNotHeld(String message) {
      super(message);
    }
  }

  /** The server had no room for the call and did nothing, so the outcome of a write is known. */
  static final class Overloaded extends UnavailableException {
    Overloaded(String message) {
      super(message);
    }
  }

  /** The cause of the error for a call or a field that the server is too old for. */
  private static final class Unimplemented extends Exception {
    Unimplemented() {
      super("The call needs a newer server.", null, false, false);
    }
  }

  private static final Pattern SIZES =
      Pattern.compile("larger than max(?: \\(\\d+ vs\\. (\\d{1,18})\\))?");
  private static final Pattern BODY_TOO_LARGE = Pattern.compile("HTTP status code 413\\b");

  private Statuses() {}

  public static boolean isUnimplemented(CheckpointdException error) {
    return error.getCause() instanceof Unimplemented;
  }

  static CheckpointdException translate(StatusRuntimeException failure, String address) {
    if (failure.getStatus().getCode() != Status.Code.UNIMPLEMENTED) {
      return byReason(failure, address);
    }
    var error =
        new CheckpointdException(
            "This call needs a newer server than the one at %s: %s"
                .formatted(address, failure.getStatus().getDescription()));
    error.initCause(new Unimplemented());
    return error;
  }

  private static CheckpointdException byReason(StatusRuntimeException failure, String address) {
    ErrorInfo info = info(failure);
    String text = failure.getStatus().getDescription();
    return switch (info.getReason()) {
      case "INVALID_ARGUMENT" -> new InvalidArgumentException(text);
      case "LIMIT_EXCEEDED" ->
          new LimitExceededException(
              text, info.getMetadataOrDefault("limit", ""), number(info, "max"));
      case "NOT_FOUND" -> new NotFoundException(text);
      case "ALREADY_EXISTS" -> new AlreadyExistsException(text);
      case "CONFLICT" ->
          new ConflictException(
              text, number(info, "revision"), info.getMetadataOrDefault("head_id", ""), false);
      case "VALUE_NOT_HELD" -> new ValueNotHeld(text);
      case "LEASE_HELD" ->
          new LeaseHeldException(
              text,
              info.getMetadataOrDefault("holder", ""),
              Duration.ofMillis(number(info, "remaining_ms")));
      case "LEASE_LOST" -> new LeaseLostException(text);
      case "UNAUTHENTICATED", "PERMISSION_DENIED" -> new AccessDeniedException(text);
      case "OVERLOADED" -> new Overloaded(text);
      case "STORE_FULL" -> new StoreFullException(text);
      case "UNAVAILABLE" -> new UnavailableException(text);
      case "DATA_LOSS" -> new DataLossException(text);
      case "HELD" -> new HeldException(text);
      case "KEY_MISSING" -> new KeyMissingException(text);
      case "" -> fromTransport(failure, address);
      default -> new CheckpointdException(text);
    };
  }

  /** A status without a reason comes from gRPC itself or from a proxy. */
  private static CheckpointdException fromTransport(
      StatusRuntimeException failure, String address) {
    Throwable root = Throwables.getRootCause(failure);
    String text = failure.getMessage() + (root == failure ? "" : " (" + root.getMessage() + ")");
    if (BODY_TOO_LARGE.matcher(text).find()) {
      return new LimitExceededException(
          "A proxy in front of checkpointd at %s refused the request as too large (HTTP 413), so nothing was stored. Raise its limit on request bodies, which in nginx is client_max_body_size."
              .formatted(address),
          "proxy",
          0);
    }
    return switch (failure.getStatus().getCode()) {
      case UNAVAILABLE, DEADLINE_EXCEEDED, CANCELLED, INTERNAL, UNKNOWN ->
          new UnavailableException(
              "No answer from checkpointd at %s. Check that it runs there, and that both sides agree on TLS. %s"
                  .formatted(address, text));
      case UNAUTHENTICATED, PERMISSION_DENIED -> new AccessDeniedException(text);
      case RESOURCE_EXHAUSTED -> {
        var sizes = SIZES.matcher(text);
        yield sizes.find()
            ? new LimitExceededException(
                text, "message", sizes.group(1) == null ? 0 : Long.parseLong(sizes.group(1)))
            : new Overloaded(text);
      }
      default -> new CheckpointdException(text);
    };
  }

  static boolean neverSent(Throwable failure) {
    return causedBy(failure, ConnectException.class)
        || causedBy(failure, UnknownHostException.class)
        || causedBy(failure, SSLHandshakeException.class);
  }

  /** A refused certificate is not retried, because waiting does not change it. */
  static boolean isCertificateFailure(Throwable failure) {
    return causedBy(failure, CertificateException.class);
  }

  private static boolean causedBy(Throwable failure, Class<?> type) {
    return Throwables.getCausalChain(failure).stream().anyMatch(type::isInstance);
  }

  private static long number(ErrorInfo info, String key) {
    return Long.parseLong(info.getMetadataOrDefault(key, "0"));
  }

  private static ErrorInfo info(StatusRuntimeException failure) {
    try {
      for (Any detail : StatusProto.fromThrowable(failure).getDetailsList()) {
        if (detail.is(ErrorInfo.class)
            && detail.unpack(ErrorInfo.class).getDomain().equals("checkpointd")) {
          return detail.unpack(ErrorInfo.class);
        }
      }
    } catch (InvalidProtocolBufferException | IllegalArgumentException malformed) {
      return ErrorInfo.getDefaultInstance();
    }
    return ErrorInfo.getDefaultInstance();
  }
}
