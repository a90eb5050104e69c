package io.github.checkpointd.internal.session;

import io.github.checkpointd.CheckpointdException;
import io.github.checkpointd.DataLossException;
import io.github.checkpointd.internal.transport.Connection;
import io.github.checkpointd.internal.transport.Statuses;
import io.github.checkpointd.v1.ListThreadsRequest;
import io.github.checkpointd.v1.ListThreadsResponse;
import io.github.checkpointd.v1.Thread;
import java.util.List;
import java.util.stream.Stream;

/**
 * One pass over the threads. A damaged thread hides no other, and makes the pass fail at its end.
 */
public final class ThreadListing {
  // It stands for the page after the last, and no server gives such a token.
  private static final String DAMAGE_REPORT = "\0";

  private final Connection connection;
  private final ListThreadsRequest.Builder request;
  private int damaged;

  public ThreadListing(Connection connection, ListThreadsRequest.Builder request) {
    this.connection = connection;
    this.request = request;
  }

  public Stream<Thread> stream() {
    String first = request.getPageToken();
    return Pages.stream(token -> page(token.isEmpty() ? first : token));
  }

  private Pages.Page<Thread> page(String token) {
    if (token.equals(DAMAGE_REPORT)) {
      throw new DataLossException(
          "Damaged threads were left out of this listing: %d. They may or may not match. Restore them from a backup, or delete them by id."
              .formatted(damaged));
    }
    ListThreadsResponse page;
    try {
      page = fetch(token, false);
    } catch (DataLossException damage) {
      page = fetchUndamaged(token, damage);
    }
    damaged += page.getDamagedCount();
    boolean isLast = page.getNextPageToken().isEmpty();
    List<Thread> threads = page.getThreadsList();
    return new Pages.Page<>(
        threads, isLast && damaged > 0 ? DAMAGE_REPORT : page.getNextPageToken());
  }

  private ListThreadsResponse fetchUndamaged(String token, DataLossException damage) {
    if (!request.getThreadId().isEmpty()) {
      throw damage;
    }
    try {
      return fetch(token, true);
    } catch (CheckpointdException e) {
      throw Statuses.isUnimplemented(e) ? damage : e;
    }
  }

  private ListThreadsResponse fetch(String token, boolean skipDamaged) {
    ListThreadsRequest page = request.setPageToken(token).setSkipDamaged(skipDamaged).build();
    return connection.read(stub -> stub.listThreads(page));
  }
}
