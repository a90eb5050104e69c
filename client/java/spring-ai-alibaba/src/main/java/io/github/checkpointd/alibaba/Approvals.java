package io.github.checkpointd.alibaba;

import com.alibaba.cloud.ai.graph.action.InterruptionMetadata;
import com.alibaba.cloud.ai.graph.action.InterruptionMetadata.ToolFeedback;
import com.alibaba.cloud.ai.graph.action.InterruptionMetadata.ToolFeedback.FeedbackResult;
import io.github.checkpointd.InvalidArgumentException;
import io.github.checkpointd.internal.encoding.Json;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;

/** An InterruptionMetadata as plain data for any language, and the answer to that as feedback. */
final class Approvals {
  private static final String CALLS = "tool_feedbacks";

  private Approvals() {}

  /** It is null for a breakpoint, which asks nothing. */
  static Object question(InterruptionMetadata pause) {
    Map<String, Object> question = new LinkedHashMap<>(pause.metadata().orElse(Map.of()));
    if (pause.toolFeedbacks() != null && !pause.toolFeedbacks().isEmpty()) {
      question.put(CALLS, pause.toolFeedbacks().stream().map(Approvals::call).toList());
    }
    return question.isEmpty() ? null : question;
  }

  private static Map<String, Object> call(ToolFeedback pending) {
    Map<String, Object> call = new LinkedHashMap<>();
    call.put("id", pending.getId());
    call.put("name", pending.getName());
    call.put("arguments", Json.objectOrText(pending.getArguments()));
    call.put("description", pending.getDescription());
    return call;
  }

  static InterruptionMetadata feedback(Object question, Object answer) {
    var feedback = InterruptionMetadata.builder();
    if (field(question, CALLS) instanceof List<?> calls) {
      if (!(field(answer, "decisions") instanceof List<?> decisions)
          || decisions.size() != calls.size()) {
        throw misfit("it needs a list \"decisions\" with %d of them".formatted(calls.size()));
      }
      Map<String, FeedbackResult> byId = new HashMap<>();
      for (int at = 0; at < calls.size(); at++) {
        ToolFeedback one = decided(calls.get(at), decisions.get(at));
        // Some models give their calls no ids, and the runtime takes the first feedback that fits.
        FeedbackResult earlier = byId.put(one.getId(), one.getResult());
        if (earlier != null && (earlier != one.getResult() || earlier == FeedbackResult.EDITED)) {
          throw misfit(
              "the model gave several the same id, so approve them all or reject them all");
        }
        feedback.addToolFeedback(one);
      }
    }
    return feedback.build();
  }

  private static ToolFeedback decided(Object call, Object decision) {
    String name = (String) field(call, "name");
    Object arguments = field(call, "arguments");
    Object description = field(call, "description");
    FeedbackResult result;
    switch (String.valueOf(field(decision, "type"))) {
      case "approve" -> result = FeedbackResult.APPROVED;
      case "reject" -> {
        result = FeedbackResult.REJECTED;
        description = Objects.requireNonNullElse(field(decision, "message"), "No reason was given");
      }
      case "edit" -> {
        result = FeedbackResult.EDITED;
        Object edited = field(decision, "edited_action");
        arguments = field(edited, "args");
        // The runtime would call the old tool with the new arguments.
        boolean isRenamed = field(edited, "name") != null && !field(edited, "name").equals(name);
        if (isRenamed || !(arguments instanceof Map || arguments instanceof String)) {
          throw misfit("an \"edited_action\" needs \"args\", and must keep the name " + name);
        }
      }
      default -> throw misfit("the \"type\" of a decision is approve, edit or reject");
    }
    String text = arguments instanceof Map ? Json.write(arguments) : (String) arguments;
    return new ToolFeedback(
        (String) field(call, "id"), name, text, result, Objects.toString(description, null));
  }

  private static Object field(Object map, String key) {
    return map instanceof Map<?, ?> fields ? fields.get(key) : null;
  }

  private static InvalidArgumentException misfit(String why) {
    return new InvalidArgumentException(
        "The stored answer does not fit the pending tool calls: %s. No tool has run. To ask again, restore the thread's head and resume it without feedback."
            .formatted(why));
  }
}
