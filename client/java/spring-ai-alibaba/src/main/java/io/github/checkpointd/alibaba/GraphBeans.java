package io.github.checkpointd.alibaba;

import com.alibaba.cloud.ai.graph.CompiledGraph;
import io.github.checkpointd.internal.Warnings;
import java.util.function.Supplier;
import org.springframework.beans.factory.ListableBeanFactory;
import org.springframework.beans.factory.SmartInitializingSingleton;
import org.springframework.util.ClassUtils;
import org.springframework.util.ReflectionUtils;

/** Describes each graph and agent among an application's beans to the saver that it holds. */
record GraphBeans(ListableBeanFactory beans) implements SmartInitializingSingleton {
  // It is in a jar that an application need not have.
  private static final String AGENT = "com.alibaba.cloud.ai.graph.agent.Agent";

  @Override
  public void afterSingletonsInstantiated() {
    beans
        .getBeansOfType(CompiledGraph.class, false, false)
        .forEach((name, graph) -> describe(name, () -> graph));
    if (ClassUtils.isPresent(AGENT, null)) {
      Class<?> type = ClassUtils.resolveClassName(AGENT, null);
      var compile = ReflectionUtils.findMethod(type, "getAndCompileGraph");
      beans
          .getBeansOfType(type, false, false)
          .forEach(
              (name, agent) ->
                  describe(
                      name, () -> (CompiledGraph) ReflectionUtils.invokeMethod(compile, agent)));
    }
  }

  private static void describe(String name, Supplier<CompiledGraph> bean) {
    try {
      CompiledGraph graph = bean.get();
      if (graph.compileConfig.checkpointSaver().orElse(null) instanceof RemoteSaver saver) {
        saver.discover(graph);
      }
    } catch (RuntimeException e) {
      // The application did not ask for this, so it must start all the same.
      new Warnings()
          .once(
              "The graph of the bean %s cannot be read, so its pauses show only if you call declarePause: %s"
                  .formatted(Warnings.quote(name), e));
    }
  }
}
