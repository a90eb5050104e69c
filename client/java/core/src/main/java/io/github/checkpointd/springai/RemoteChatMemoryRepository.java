package io.github.checkpointd.springai;

import io.github.checkpointd.Checkpoint;
import io.github.checkpointd.Client;
import io.github.checkpointd.HandoffException;
import io.github.checkpointd.InvalidArgumentException;
import io.github.checkpointd.Options;
import io.github.checkpointd.ThreadInfo;
import io.github.checkpointd.Versioned;
import io.github.checkpointd.internal.Warnings;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.function.BiConsumer;
import java.util.function.Consumer;
import org.springframework.ai.chat.memory.ChatMemoryRepository;
import org.springframework.ai.chat.messages.Message;

/**
 * Keeps Spring AI's chat memory in checkpointd. The conversation {@code c7} is the thread {@code
 * chat:c7}, and each save is a checkpoint with the key {@code messages}.
 */
public final class RemoteChatMemoryRepository implements ChatMemoryRepository {
  // An application often gives a conversation the id of a graph's thread, whose state must stay.
  private static final String PREFIX = "chat:";
  private static final String MESSAGES = "messages";

  private final Client client;
  private final BiConsumer<String, Options.Put> options;

  public RemoteChatMemoryRepository(Client client) {
    this(client, (conversationId, put) -> {});
  }

  /** The options of each save, such as labels and a ttl, can depend on the conversation's id. */
  public RemoteChatMemoryRepository(Client client, BiConsumer<String, Options.Put> options) {
    this.client = Objects.requireNonNull(client, "client");
    this.options = Objects.requireNonNull(options, "options");
  }

  /** The most recently saved first. */
  @Override
  public List<String> findConversationIds() {
    return client
        .listThreads()
        .map(ThreadInfo::id)
        .filter(id -> id.startsWith(PREFIX))
        .map(id -> id.substring(PREFIX.length()))
        .toList();
  }

  @Override
  public List<Message> findByConversationId(String conversationId) {
    return findVersioned(conversationId).value();
  }

  /** A conversation that does not exist is empty, and at the revision 0. */
  public Versioned<List<Message>> findVersioned(String conversationId) {
    return client
        .get(threadId(conversationId))
        .map(latest -> new Versioned<>(messages(latest), latest.revision()))
        .orElseGet(() -> new Versioned<>(new ArrayList<>(), 0));
  }

  @Override
  public void saveAll(String conversationId, List<Message> messages) {
    save(conversationId, messages, put -> {});
  }

  /**
   * Saves only if the conversation is at this revision, and gives its new one.
   *
   * @throws io.github.checkpointd.ConflictException if it is at another
   */
  public long saveAll(String conversationId, List<Message> messages, long expectedRevision) {
    return save(conversationId, messages, put -> put.expectedRevision(expectedRevision));
  }

  /** Erases the conversation with its history. */
  @Override
  public void deleteByConversationId(String conversationId) {
    client.delete(threadId(conversationId));
  }

  private long save(String conversationId, List<Message> messages, Consumer<Options.Put> when) {
    if (messages == null || messages.stream().anyMatch(Objects::isNull)) {
      throw new InvalidArgumentException("The list of messages, or one of them, is null.");
    }
    Consumer<Options.Put> chosen = put -> options.accept(conversationId, put);
    var state = Map.of(MESSAGES, List.copyOf(messages));
    return client.put(threadId(conversationId), state, chosen.andThen(when)).revision();
  }

  private static String threadId(String conversationId) {
    if (conversationId == null || conversationId.isBlank()) {
      throw new InvalidArgumentException("The conversation id is empty.");
    }
    return PREFIX + conversationId;
  }

  private static List<Message> messages(Checkpoint latest) {
    if (!latest.deltaKeys().contains(MESSAGES)
        && latest.values().getOrDefault(MESSAGES, List.of()) instanceof List<?> items
        && items.stream().allMatch(Message.class::isInstance)) {
      return new ArrayList<>(items.stream().map(Message.class::cast).toList());
    }
    throw new HandoffException(
        "The thread %s has no list of Spring AI's messages under \"messages\". Its writer must store message objects, in no delta channel, and this client's setting messages must not be LANGCHAIN4J."
            .formatted(Warnings.quote(latest.threadId())));
  }
}
