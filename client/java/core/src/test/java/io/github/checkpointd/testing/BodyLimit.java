package io.github.checkpointd.testing;

import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.charset.StandardCharsets;
import java.util.concurrent.atomic.AtomicInteger;

/** Answers each HTTP/2 request of one connection as nginx answers a body that is too large. */
public final class BodyLimit implements AutoCloseable {
  private static final int PREFACE_BYTES = 24;
  private static final int DATA = 0;
  private static final int HEADERS = 1;
  private static final int RESET = 3;
  private static final int SETTINGS = 4;
  private static final int END_STREAM = 1;
  private static final int END_HEADERS = 4;
  // In HPACK, these are ":status: 413" and "content-type: text/html".
  private static final String REFUSAL = "\10\3" + "413" + "\17\20\11" + "text/html";

  public final AtomicInteger requests = new AtomicInteger();

  private final ServerSocket listener = new ServerSocket(0, 1, InetAddress.getByName("127.0.0.1"));

  public BodyLimit() throws IOException {
    Proxy.background(this::serve);
  }

  private void serve() throws IOException {
    try (Socket client = listener.accept()) {
      var in = new DataInputStream(client.getInputStream());
      var out = new DataOutputStream(client.getOutputStream());
      in.skipNBytes(PREFACE_BYTES);
      send(out, SETTINGS, 0, 0, "");
      while (true) {
        int lengthAndType = in.readInt();
        in.skipNBytes(1);
        int stream = in.readInt();
        in.skipNBytes(lengthAndType >>> 8);
        if ((lengthAndType & 0xff) == HEADERS) {
          requests.incrementAndGet();
          send(out, HEADERS, END_HEADERS, stream, REFUSAL);
          send(out, DATA, END_STREAM, stream, "<h1>413 Request Entity Too Large</h1>");
          send(out, RESET, 0, stream, "\0\0\0\0");
        }
      }
    }
  }

  private static void send(DataOutputStream out, int type, int flags, int stream, String payload)
      throws IOException {
    out.writeInt(payload.length() << 8 | type);
    out.writeByte(flags);
    out.writeInt(stream);
    out.write(payload.getBytes(StandardCharsets.US_ASCII));
  }

  public String address() {
    return "127.0.0.1:" + listener.getLocalPort();
  }

  @Override
  public void close() throws IOException {
    listener.close();
  }
}
