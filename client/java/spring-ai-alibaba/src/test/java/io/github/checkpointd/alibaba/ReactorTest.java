package io.github.checkpointd.alibaba;

import static com.alibaba.cloud.ai.graph.action.AsyncNodeAction.node_async;
import static org.assertj.core.api.Assertions.assertThat;

import com.alibaba.cloud.ai.graph.CompileConfig;
import com.alibaba.cloud.ai.graph.RunnableConfig;
import com.alibaba.cloud.ai.graph.StateGraph;
import com.alibaba.cloud.ai.graph.action.AsyncNodeAction;
import com.alibaba.cloud.ai.graph.checkpoint.config.SaverConfig;
import com.alibaba.cloud.ai.graph.state.strategy.ReplaceStrategy;
import io.github.checkpointd.testing.Logs;
import io.github.checkpointd.testing.Server;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.springframework.ai.chat.messages.AssistantMessage;
import org.springframework.ai.chat.model.ChatResponse;
import org.springframework.ai.chat.model.Generation;
import reactor.core.publisher.Flux;
import reactor.core.publisher.Mono;
import reactor.core.scheduler.Scheduler;
import reactor.core.scheduler.Schedulers;

/** What the Java page says under "WebFlux and Reactor". Each part of its advice is needed. */
@Timeout(60)
class ReactorTest {
  private static final Scheduler ELASTIC = Schedulers.boundedElastic();
  private static final Scheduler STAY = Schedulers.immediate();
  private static final Duration LATER = Duration.ofMillis(100);

  /** A stream, a Flux and a future all begin on a non-blocking thread, and move on as given. */
  @SuppressWarnings("deprecation")
  private static List<String> warningsOf(Scheduler stream, Scheduler flux, Scheduler future)
      throws Exception {
    var token = new ChatResponse(List.of(new Generation(new AssistantMessage("Hello"))));
    Flux<ChatResponse> tokens = Flux.just(token).delayElements(LATER).publishOn(flux);
    Mono<Map<String, Object>> update = Mono.delay(LATER).thenReturn(Map.of("paid", true));
    AsyncNodeAction pay = state -> update.publishOn(future).toFuture();
    try (var logs = new Logs();
        var saver = new RemoteSaver(Server.shared().address())) {
      var graph =
          new StateGraph(
                  () -> Map.of("answer", new ReplaceStrategy(), "paid", new ReplaceStrategy()),
                  saver.serializer())
              .addNode("answer", node_async(state -> Map.of("answer", tokens)))
              .addNode("pay", pay)
              .addEdge(StateGraph.START, "answer")
              .addEdge("answer", "pay")
              .addEdge("pay", StateGraph.END)
              .compile(
                  CompileConfig.builder()
                      .saverConfig(SaverConfig.builder().register(saver).build())
                      .build());
      var config = RunnableConfig.builder().threadId(Server.newThreadId()).build();
      Flux.defer(() -> graph.stream(Map.of(), config).subscribeOn(stream))
          .subscribeOn(Schedulers.parallel())
          .blockLast();
      assertThat(graph.getState(config).state().data()).containsKeys("answer", "paid");
      return logs.lines;
    }
  }

  @Test
  void withTheAdviceNoCallBlocksANonBlockingThread() throws Exception {
    assertThat(warningsOf(ELASTIC, ELASTIC, ELASTIC)).isEmpty();
  }

  @Test
  void withoutAnyPartOfItTheRunIsSavedWithOneWarning() throws Exception {
    assertThat(
            List.of(
                warningsOf(STAY, ELASTIC, ELASTIC),
                warningsOf(ELASTIC, STAY, ELASTIC),
                warningsOf(ELASTIC, ELASTIC, STAY)))
        .allSatisfy(
            lines -> assertThat(lines).singleElement().asString().contains("boundedElastic"));
  }
}
