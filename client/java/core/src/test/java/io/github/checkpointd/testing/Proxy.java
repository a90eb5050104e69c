package io.github.checkpointd.testing;

import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.util.concurrent.atomic.AtomicLong;

/** Stands between a client and a test's own server. It counts bytes, and can lose answers. */
public final class Proxy implements AutoCloseable {
  public final AtomicLong sent = new AtomicLong();
  public final AtomicLong received = new AtomicLong();

  /** While set, requests arrive and answers do not. */
  public volatile boolean deaf;

  private final ServerSocket listener;
  private volatile Socket latest;

  public Proxy(String target) throws IOException {
    this(target, "127.0.0.1", 0);
  }

  public Proxy(String target, String ownHost, int ownPort) throws IOException {
    listener = new ServerSocket(ownPort, 8, InetAddress.getByName(ownHost));
    int port = Integer.parseInt(target.substring(target.lastIndexOf(':') + 1));
    background(
        () -> {
          while (true) {
            Socket client = listener.accept();
            var server = new Socket("127.0.0.1", port);
            latest = client;
            background(() -> copy(client, server, sent));
            background(() -> copy(server, client, received));
          }
        });
  }

  interface Work {
    void run() throws IOException;
  }

  static void background(Work work) {
    var thread =
        new Thread(
            () -> {
              try {
                work.run();
              } catch (IOException closed) {
                // That is how each of these threads ends.
              }
            });
    thread.setDaemon(true);
    thread.start();
  }

  private void copy(Socket from, Socket to, AtomicLong count) throws IOException {
    try (from;
        to) {
      to.setTcpNoDelay(true);
      byte[] buffer = new byte[65536];
      for (int size; (size = from.getInputStream().read(buffer)) > 0; ) {
        count.addAndGet(size);
        if (count == sent || !deaf) {
          to.getOutputStream().write(buffer, 0, size);
        }
      }
    }
  }

  public String address() {
    return listener.getInetAddress().getHostAddress() + ":" + listener.getLocalPort();
  }

  public void cut() throws IOException {
    latest.close();
  }

  /** As a server that has ended. */
  public void stop() throws IOException {
    close();
    cut();
  }

  @Override
  public void close() throws IOException {
    listener.close();
  }
}
