package io.github.checkpointd.alibaba;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatExceptionOfType;

import com.alibaba.cloud.ai.graph.RunnableConfig;
import com.alibaba.cloud.ai.graph.action.InterruptionMetadata;
import com.alibaba.cloud.ai.graph.agent.ReactAgent;
import io.github.checkpointd.Client;
import io.github.checkpointd.InvalidArgumentException;
import io.github.checkpointd.Status;
import io.github.checkpointd.testing.Server;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CopyOnWriteArrayList;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.springframework.boot.autoconfigure.AutoConfigurations;
import org.springframework.boot.test.context.runner.ApplicationContextRunner;
import org.springframework.context.annotation.Bean;

class ApprovalTest {
  private final Client client = Client.connect(Server.shared().address());
  private final RemoteSaver saver = new RemoteSaver(client);
  private final List<Integer> refunds = new CopyOnWriteArrayList<>();
  private final ReactAgent agent = RefundAgent.build(saver, refunds::add);
  private final String id = Server.newThreadId();
  private final RunnableConfig config = RunnableConfig.builder().threadId(id).build();

  static class Application {
    @Bean
    ReactAgent agent(RemoteSaver saver) {
      return RefundAgent.build(saver, amount -> {});
    }
  }

  @AfterEach
  void close() {
    client.close();
  }

  private void decide(Map<String, Object> decision) throws Exception {
    client.answer(id, client.interrupts(id).get(0).id(), Map.of("decisions", List.of(decision)));
    agent.invoke(Map.of(), saver.answered(config).orElseThrow());
  }

  private void assertAsksForTheRefund() {
    assertThat(client.getThread(id).orElseThrow().status()).isEqualTo(Status.INTERRUPTED);
    assertThat(client.interrupts(id)).hasSize(1);
    var calls = (List<?>) ((Map<?, ?>) client.interrupts(id).get(0).value()).get("tool_feedbacks");
    assertThat(Map.<Object, Object>copyOf((Map<?, ?>) calls.get(0)))
        .containsOnlyKeys("id", "name", "arguments", "description")
        .containsEntry("name", "refund")
        .containsEntry("arguments", Map.of("amount", 20));
  }

  @Test
  void eachDecisionReachesTheToolAndAnUndoneOneIsAskedAgain() throws Exception {
    saver.describe(agent.getAndCompileGraph());
    agent.invoke("refund", config);
    var edited = Map.of("name", "refund", "args", Map.of("amount", 5));
    for (Map<String, Object> decision :
        List.<Map<String, Object>>of(
            Map.of("type", "approve"),
            Map.of("type", "edit", "edited_action", edited),
            Map.of("type", "reject", "message", "Too late"))) {
      assertAsksForTheRefund();
      decide(decision);
      assertThat(client.interrupts(id)).isEmpty();
      assertThat(client.getThread(id).orElseThrow().preview()).isEqualTo("Done");
      agent.invoke(Map.of(), saver.undo(config));
    }
    assertThatExceptionOfType(InvalidArgumentException.class)
        .isThrownBy(() -> decide(Map.of("type", "aprove")));
    assertThat(refunds).containsExactly(20, 5);
  }

  @Test
  void anApprovalDoesNotCoverTheNextCallOfTheSameRun() throws Exception {
    saver.describe(agent.getAndCompileGraph());
    agent.invoke("refund twice", config);
    decide(Map.of("type", "approve"));
    assertThat(refunds).containsExactly(20);
    assertAsksForTheRefund();
    assertThat(saver.answered(config)).isEmpty();
    decide(Map.of("type", "reject"));
    assertThat(refunds).containsExactly(20);
    assertThat(client.getThread(id).orElseThrow().status()).isEqualTo(Status.FINISHED);
  }

  @Test
  void callsThatShareAnIdTakeOnlyOneVerdict() {
    var call = Map.of("id", "", "name", "refund", "arguments", Map.of());
    var question = Map.of("tool_feedbacks", List.of(call, call));
    var approve = Map.of("type", "approve");
    var edit = Map.of("type", "edit", "edited_action", Map.of("args", Map.of()));
    var both = Map.of("decisions", List.of(approve, approve));
    assertThat(Approvals.feedback(question, both).toolFeedbacks()).hasSize(2);
    for (var mixed : List.of(List.of(approve, Map.of("type", "reject")), List.of(edit, edit))) {
      assertThatExceptionOfType(InvalidArgumentException.class)
          .isThrownBy(() -> Approvals.feedback(question, Map.of("decisions", mixed)))
          .withMessageContaining("the same id");
    }
  }

  @Test
  void oneCallDeclaresAPauseThatTheSaverCannotSee() throws Exception {
    var output = agent.invokeAndGetOutput("refund", config).orElseThrow();
    assertThat(output).isInstanceOf(InterruptionMetadata.class);
    assertThat(client.interrupts(id)).isEmpty();
    saver.declarePause(config, output);
    var asked = client.interrupts(id);
    saver.declarePause(config, output);
    assertThat(client.interrupts(id)).isEqualTo(asked);
    assertAsksForTheRefund();
    decide(Map.of("type", "approve"));
    assertThat(refunds).containsExactly(20);
    assertThat(client.interrupts(id)).isEmpty();
  }

  @Test
  void inSpringBootAnAgentsPauseShowsWithoutCode() {
    new ApplicationContextRunner()
        .withConfiguration(AutoConfigurations.of(CheckpointdAutoConfiguration.class))
        .withUserConfiguration(Application.class)
        .withPropertyValues(
            "checkpointd.address=" + Server.shared().address(), "checkpointd.fixed-labels=user_id")
        .run(
            context -> {
              var owned = RunnableConfig.builder(config).addMetadata("user_id", "u7").build();
              context.getBean(ReactAgent.class).invoke("refund", owned);
              assertAsksForTheRefund();
              assertThat(client.getThread(id).orElseThrow().labels())
                  .containsEntry("user_id", "u7");
            });
  }
}
