package io.github.checkpointd;

import io.github.checkpointd.internal.encoding.Codec;
import io.github.checkpointd.internal.encoding.Originals;
import io.github.checkpointd.internal.session.Incoming;
import io.github.checkpointd.internal.session.Session;
import io.github.checkpointd.internal.transport.Connection;
import io.github.checkpointd.v1.Receipt;
import io.github.checkpointd.v1.RecordIntentRequest;
import io.github.checkpointd.v1.RecordIntentResponse;
import io.github.checkpointd.v1.RecordResultRequest;
import java.util.Objects;

/** Records the side effects of one thread. The lease id is empty for a caller without a lease. */
record Receipts(Connection connection, Codec codec, String threadId, String leaseId) {
  static <T, E extends Exception> Effect<T, E> refuse(String key) {
    return idempotencyKey -> {
      throw new EffectUnknownException(
          "An earlier attempt began \"%s\" and recorded no result. Ask the service about the idempotency key %s."
              .formatted(key, idempotencyKey),
          idempotencyKey);
    };
  }

  @SuppressWarnings("unchecked")
  <T, E extends Exception> T once(
      String key, Object arguments, Effect<T, E> effect, Effect<T, E> ifUnknown) throws E {
    Object tree = codec.toTree(arguments);
    RecordIntentRequest intent =
        RecordIntentRequest.newBuilder()
            .setThreadId(threadId)
            .setRequestId(Connection.randomId())
            .setLeaseId(leaseId)
            .setKey(key)
            .setArguments(Session.whole(tree))
            .build();
    RecordIntentResponse answer = connection.write(stub -> stub.recordIntent(intent));
    Receipt receipt = answer.getReceipt();
    // The first attempt may have been another language's, with other widths and no record types.
    Object first = Originals.outline(Incoming.whole(receipt.getArguments()));
    if (!answer.getCreated() && !Objects.equals(first, Originals.outline(tree))) {
      throw new ReceiptMismatchException(
          "\"%s\" was first used with other arguments. Give each side effect its own key."
              .formatted(key));
    }
    if (!receipt.hasResult()) {
      T result = (answer.getCreated() ? effect : ifUnknown).call(receipt.getIdempotencyKey());
      RecordResultRequest outcome =
          RecordResultRequest.newBuilder()
              .setThreadId(threadId)
              .setKey(key)
              .setIdempotencyKey(receipt.getIdempotencyKey())
              .setResult(Session.whole(codec.toTree(result)))
              .build();
      receipt = connection.write(stub -> stub.recordResult(outcome)).getReceipt();
    }
    // The stored result is returned even the first time, so that every attempt sees the same value.
    return (T) codec.fromTree(Incoming.whole(receipt.getResult()));
  }
}
