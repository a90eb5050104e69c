package io.github.checkpointd;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatExceptionOfType;

import io.github.checkpointd.testing.Child;
import io.github.checkpointd.testing.Server;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.function.UnaryOperator;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Against a server that wants TLS, a client certificate and a token. */
class AccessTest {
  private static final String ISSUE =
      """
      import pathlib, sys
      sys.path.insert(0, sys.argv[1])
      from cryptography.hazmat.primitives import serialization as pem
      from tests.support.access import Authority, add_token
      folder = pathlib.Path(sys.argv[2])
      Authority(folder)
      key = pem.load_pem_private_key((folder / "client.key").read_bytes(), None)
      (folder / "client.key").write_bytes(key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption()))
      print("tokens", *(add_token(folder / "tokens", kind, access=kind) for kind in ("read", "write")), "end")
      """;

  @TempDir static Path folder;
  private static Server server;
  private static String[] tokens;

  @BeforeAll
  static void start() throws Exception {
    String python = Server.REPOSITORY.resolve(".venv/bin/python").toString();
    try (var issuer =
        new Child(List.of(python, "-c", ISSUE, Server.REPOSITORY.toString(), folder.toString()))) {
      tokens = issuer.await("tokens (.*) end").split(" ");
    }
    server =
        new Server(
            "--tls-cert=" + folder.resolve("server.pem"),
            "--tls-key=" + folder.resolve("server.key"),
            "--tls-client-ca=" + folder.resolve("ca.pem"),
            "--tokens=" + folder.resolve("tokens"));
  }

  @AfterAll
  static void stop() {
    server.close();
  }

  private static void put(UnaryOperator<Client.Builder> change) {
    try (Client client = change.apply(trusted()).build()) {
      client.put("ticket", Map.of("a", 1));
    }
  }

  private static Client.Builder trusted() {
    return Client.builder()
        .address(server.address())
        .token(tokens[1])
        .tlsCa(folder.resolve("ca.pem"))
        .tlsCert(folder.resolve("client.pem"))
        .tlsKey(folder.resolve("client.key"));
  }

  @Test
  void aWriteTokenWritesAndAReadTokenOnlyReads() {
    put(settings -> settings);
    try (Client reader = trusted().token(tokens[0]).build()) {
      assertThat(reader.get("ticket")).isPresent();
      assertThatExceptionOfType(AccessDeniedException.class)
          .isThrownBy(() -> reader.delete("ticket"));
    }
    assertThatExceptionOfType(AccessDeniedException.class)
        .isThrownBy(() -> put(settings -> settings.token(null)));
  }

  @Test
  void withoutItsCertificateAClientDoesNotGetIn() {
    assertThatExceptionOfType(UnavailableException.class)
        .isThrownBy(
            () ->
                put(settings -> settings.tlsCert(null).tlsKey(null).timeout(Duration.ofSeconds(1))))
        .withMessageContaining("TLS");
  }

  @Test
  void aServerThatTheJvmDoesNotTrustIsRefused() {
    assertThatExceptionOfType(UnavailableException.class)
        .isThrownBy(
            () ->
                put(
                    settings ->
                        settings
                            .address("tls://" + server.address())
                            .tlsCa(null)
                            .tlsCert(null)
                            .tlsKey(null)))
        .withMessageContaining("certification path")
        .isNotInstanceOf(OutcomeUnknownException.class);
  }

  @Test
  void badSettingsAreRefusedBeforeAnyCallAndQuoteNoSecret() throws Exception {
    Path garbage = Files.writeString(folder.resolve("garbage"), "secret");
    List<UnaryOperator<Client.Builder>> mistakes =
        List.of(
            settings -> settings.address("http://127.0.0.1:1"),
            settings -> settings.token("a secret"),
            settings -> settings.tlsKey(null),
            settings -> settings.tlsKey(garbage),
            settings -> settings.tlsCa(folder.resolve("missing")));
    for (var mistake : mistakes) {
      assertThatExceptionOfType(InvalidArgumentException.class)
          .isThrownBy(() -> mistake.apply(trusted()).build())
          .withMessageNotContaining("secret");
    }
  }
}
