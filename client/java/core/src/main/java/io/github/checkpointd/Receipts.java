package io.github.checkpointd;

import io.github.checkpointd.internal.values.Codec;
import io.github.checkpointd.internal.values.Originals;
import io.github.checkpointd.internal.wire.Checkpoints;
import io.github.checkpointd.internal.wire.Incoming;
import io.github.checkpointd.internal.wire.Transport;
import io.github.checkpointd.v1.Receipt;
import io.github.checkpointd.v1.RecordIntentRequest;
import io.github.checkpointd.v1.RecordIntentResponse;
import io.github.checkpointd.v1.RecordResultRequest;
import java.util.Objects;

/** The side effects of one thread, caused under a lease, or under none if its id is empty. */
record Receipts(Transport transport, Codec codec, String threadId, String leaseId) {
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
            .setRequestId(Transport.randomId())
            .setLeaseId(leaseId)
            .setKey(key)
            .setArguments(Checkpoints.whole(tree))
            .build();
    RecordIntentResponse answer = transport.write(stub -> stub.recordIntent(intent));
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
              .setResult(Checkpoints.whole(codec.toTree(result)))
              .build();
      receipt = transport.write(stub -> stub.recordResult(outcome)).getReceipt();
    }
    // Always the stored result, so that every attempt sees the same.
    return (T) codec.fromTree(Incoming.whole(receipt.getResult()));
  }
}
