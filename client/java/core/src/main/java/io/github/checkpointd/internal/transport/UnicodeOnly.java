package io.github.checkpointd.internal.transport;

import com.google.common.base.Utf8;
import com.google.protobuf.Descriptors.FieldDescriptor;
import com.google.protobuf.Message;
import io.github.checkpointd.InvalidArgumentException;
import io.github.checkpointd.v1.Definition;
import io.github.checkpointd.v1.Value;
import io.grpc.CallOptions;
import io.grpc.Channel;
import io.grpc.ClientCall;
import io.grpc.ClientInterceptor;
import io.grpc.ForwardingClientCall.SimpleForwardingClientCall;
import io.grpc.MethodDescriptor;
import java.util.List;

/** Protobuf sends a lone surrogate as "?", which would make two ids, keys or labels the same. */
final class UnicodeOnly implements ClientInterceptor {
  @Override
  public <Q, A> ClientCall<Q, A> interceptCall(
      MethodDescriptor<Q, A> method, CallOptions options, Channel next) {
    return new SimpleForwardingClientCall<>(next.newCall(method, options)) {
      @Override
      public void sendMessage(Q request) {
        ((Message) request).getAllFields().forEach(UnicodeOnly::check);
        super.sendMessage(request);
      }
    };
  }

  private static void check(FieldDescriptor field, Object value) {
    if (value instanceof String text) {
      try {
        Utf8.encodedLength(text);
      } catch (IllegalArgumentException malformed) {
        throw new InvalidArgumentException(
            "The " + field.getName() + " holds a lone surrogate, which is not Unicode text.");
      }
    } else if (value instanceof List<?> items) {
      items.forEach(item -> check(field, item));
    } else if (value instanceof Message part
        && !(part instanceof Definition || part instanceof Value)) {
      part.getAllFields().forEach(UnicodeOnly::check);
    }
  }
}
