package io.github.checkpointd.internal.session;

import com.google.common.cache.CacheBuilder;
import io.github.checkpointd.CheckpointdException;
import io.github.checkpointd.OutcomeUnknownException;
import io.github.checkpointd.UnavailableException;
import io.github.checkpointd.internal.transport.Connection;
import io.github.checkpointd.internal.transport.Statuses;
import io.github.checkpointd.v1.CheckpointServiceGrpc.CheckpointServiceBlockingStub;
import io.github.checkpointd.v1.WithdrawRequest;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import java.util.stream.Stream;

/**
 * A write that got no answer may still land, at any time. So it is withdrawn before the thread's
 * next run loads.
 */
public final class Unanswered {
  private static final int MOST_IN_ALL = 10_000;
  private static final int MOST_IN_A_THREAD = 100;

  private final Connection connection;
  private final Map<String, List<String>> requestIds =
      CacheBuilder.newBuilder()
          .maximumWeight(MOST_IN_ALL)
          .weigher((String threadId, List<String> ids) -> ids.size())
          .build()
          .asMap();

  Unanswered(Connection connection) {
    this.connection = connection;
  }

  /** Makes a write, and remembers it if it gets no answer. */
  public <T> T write(
      String threadId, String requestId, Function<CheckpointServiceBlockingStub, T> call) {
    try {
      return connection.write(call);
    } catch (OutcomeUnknownException e) {
      requestIds.merge(
          threadId,
          List.of(requestId),
          (old, added) ->
              Stream.concat(added.stream(), old.stream()).limit(MOST_IN_A_THREAD).toList());
      throw e;
    }
  }

  /** Afterwards each has landed or never will. */
  public void withdraw(String threadId) {
    List<String> ids = requestIds.get(threadId);
    if (ids == null) {
      return;
    }
    var request = WithdrawRequest.newBuilder().setThreadId(threadId).addAllRequestIds(ids).build();
    try {
      connection.write(stub -> stub.withdraw(request));
    } catch (UnavailableException e) {
      throw new UnavailableException(
          "This run has not begun, since an earlier write may still land. " + e.getMessage());
    } catch (CheckpointdException e) {
      if (!Statuses.isUnimplemented(e)) {
        throw e;
      }
    }
    requestIds.remove(threadId, ids);
  }
}
