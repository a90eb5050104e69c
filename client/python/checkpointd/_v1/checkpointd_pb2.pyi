from google.protobuf import duration_pb2 as _duration_pb2
from google.protobuf import timestamp_pb2 as _timestamp_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Status(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    STATUS_UNSPECIFIED: _ClassVar[Status]
    STATUS_UNFINISHED: _ClassVar[Status]
    STATUS_INTERRUPTED: _ClassVar[Status]
    STATUS_FAILED: _ClassVar[Status]
    STATUS_FINISHED: _ClassVar[Status]

class ForkScope(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    FORK_SCOPE_UNSPECIFIED: _ClassVar[ForkScope]
    FORK_SCOPE_MINIMAL: _ClassVar[ForkScope]
    FORK_SCOPE_THREAD: _ClassVar[ForkScope]
STATUS_UNSPECIFIED: Status
STATUS_UNFINISHED: Status
STATUS_INTERRUPTED: Status
STATUS_FAILED: Status
STATUS_FINISHED: Status
FORK_SCOPE_UNSPECIFIED: ForkScope
FORK_SCOPE_MINIMAL: ForkScope
FORK_SCOPE_THREAD: ForkScope

class Value(_message.Message):
    __slots__ = ("data", "json", "id")
    DATA_FIELD_NUMBER: _ClassVar[int]
    JSON_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    data: bytes
    json: str
    id: bytes
    def __init__(self, data: _Optional[bytes] = ..., json: _Optional[str] = ..., id: _Optional[bytes] = ...) -> None: ...

class Definition(_message.Message):
    __slots__ = ("id", "parts")
    ID_FIELD_NUMBER: _ClassVar[int]
    PARTS_FIELD_NUMBER: _ClassVar[int]
    id: bytes
    parts: _containers.RepeatedCompositeFieldContainer[Part]
    def __init__(self, id: _Optional[bytes] = ..., parts: _Optional[_Iterable[_Union[Part, _Mapping]]] = ...) -> None: ...

class Part(_message.Message):
    __slots__ = ("source_id", "offset", "length", "chunks")
    SOURCE_ID_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    LENGTH_FIELD_NUMBER: _ClassVar[int]
    CHUNKS_FIELD_NUMBER: _ClassVar[int]
    source_id: bytes
    offset: int
    length: int
    chunks: _containers.RepeatedScalarFieldContainer[bytes]
    def __init__(self, source_id: _Optional[bytes] = ..., offset: _Optional[int] = ..., length: _Optional[int] = ..., chunks: _Optional[_Iterable[bytes]] = ...) -> None: ...

class Sharing(_message.Message):
    __slots__ = ("held_ids",)
    HELD_IDS_FIELD_NUMBER: _ClassVar[int]
    held_ids: _containers.RepeatedScalarFieldContainer[bytes]
    def __init__(self, held_ids: _Optional[_Iterable[bytes]] = ...) -> None: ...

class Checkpoint(_message.Message):
    __slots__ = ("id", "namespace", "parent_id", "values", "runtime_values", "metadata", "runtime", "nodes", "next", "status", "delta_keys", "owner", "run_id", "create_time", "writes", "pruned", "preview", "restored", "edited", "next_picked")
    class ValuesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Value
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Value, _Mapping]] = ...) -> None: ...
    class RuntimeValuesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Value
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Value, _Mapping]] = ...) -> None: ...
    ID_FIELD_NUMBER: _ClassVar[int]
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    PARENT_ID_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    RUNTIME_VALUES_FIELD_NUMBER: _ClassVar[int]
    METADATA_FIELD_NUMBER: _ClassVar[int]
    RUNTIME_FIELD_NUMBER: _ClassVar[int]
    NODES_FIELD_NUMBER: _ClassVar[int]
    NEXT_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    DELTA_KEYS_FIELD_NUMBER: _ClassVar[int]
    OWNER_FIELD_NUMBER: _ClassVar[int]
    RUN_ID_FIELD_NUMBER: _ClassVar[int]
    CREATE_TIME_FIELD_NUMBER: _ClassVar[int]
    WRITES_FIELD_NUMBER: _ClassVar[int]
    PRUNED_FIELD_NUMBER: _ClassVar[int]
    PREVIEW_FIELD_NUMBER: _ClassVar[int]
    RESTORED_FIELD_NUMBER: _ClassVar[int]
    EDITED_FIELD_NUMBER: _ClassVar[int]
    NEXT_PICKED_FIELD_NUMBER: _ClassVar[int]
    id: str
    namespace: str
    parent_id: str
    values: _containers.MessageMap[str, Value]
    runtime_values: _containers.MessageMap[str, Value]
    metadata: Value
    runtime: str
    nodes: _containers.RepeatedScalarFieldContainer[str]
    next: _containers.RepeatedScalarFieldContainer[str]
    status: Status
    delta_keys: _containers.RepeatedScalarFieldContainer[str]
    owner: Owner
    run_id: str
    create_time: _timestamp_pb2.Timestamp
    writes: _containers.RepeatedCompositeFieldContainer[TaskWrites]
    pruned: bool
    preview: str
    restored: bool
    edited: bool
    next_picked: bool
    def __init__(self, id: _Optional[str] = ..., namespace: _Optional[str] = ..., parent_id: _Optional[str] = ..., values: _Optional[_Mapping[str, Value]] = ..., runtime_values: _Optional[_Mapping[str, Value]] = ..., metadata: _Optional[_Union[Value, _Mapping]] = ..., runtime: _Optional[str] = ..., nodes: _Optional[_Iterable[str]] = ..., next: _Optional[_Iterable[str]] = ..., status: _Optional[_Union[Status, str]] = ..., delta_keys: _Optional[_Iterable[str]] = ..., owner: _Optional[_Union[Owner, _Mapping]] = ..., run_id: _Optional[str] = ..., create_time: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., writes: _Optional[_Iterable[_Union[TaskWrites, _Mapping]]] = ..., pruned: bool = ..., preview: _Optional[str] = ..., restored: bool = ..., edited: bool = ..., next_picked: bool = ...) -> None: ...

class Owner(_message.Message):
    __slots__ = ("namespace", "checkpoint_id", "persistent")
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    CHECKPOINT_ID_FIELD_NUMBER: _ClassVar[int]
    PERSISTENT_FIELD_NUMBER: _ClassVar[int]
    namespace: str
    checkpoint_id: str
    persistent: bool
    def __init__(self, namespace: _Optional[str] = ..., checkpoint_id: _Optional[str] = ..., persistent: bool = ...) -> None: ...

class TaskWrites(_message.Message):
    __slots__ = ("namespace", "checkpoint_id", "task_id", "task_path", "writes", "status", "run_id", "runtime", "recency", "interrupts", "resumed_ids", "answer")
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    CHECKPOINT_ID_FIELD_NUMBER: _ClassVar[int]
    TASK_ID_FIELD_NUMBER: _ClassVar[int]
    TASK_PATH_FIELD_NUMBER: _ClassVar[int]
    WRITES_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    RUN_ID_FIELD_NUMBER: _ClassVar[int]
    RUNTIME_FIELD_NUMBER: _ClassVar[int]
    RECENCY_FIELD_NUMBER: _ClassVar[int]
    INTERRUPTS_FIELD_NUMBER: _ClassVar[int]
    RESUMED_IDS_FIELD_NUMBER: _ClassVar[int]
    ANSWER_FIELD_NUMBER: _ClassVar[int]
    namespace: str
    checkpoint_id: str
    task_id: str
    task_path: str
    writes: _containers.RepeatedCompositeFieldContainer[Write]
    status: Status
    run_id: str
    runtime: str
    recency: int
    interrupts: _containers.RepeatedCompositeFieldContainer[Interrupt]
    resumed_ids: _containers.RepeatedScalarFieldContainer[str]
    answer: Answer
    def __init__(self, namespace: _Optional[str] = ..., checkpoint_id: _Optional[str] = ..., task_id: _Optional[str] = ..., task_path: _Optional[str] = ..., writes: _Optional[_Iterable[_Union[Write, _Mapping]]] = ..., status: _Optional[_Union[Status, str]] = ..., run_id: _Optional[str] = ..., runtime: _Optional[str] = ..., recency: _Optional[int] = ..., interrupts: _Optional[_Iterable[_Union[Interrupt, _Mapping]]] = ..., resumed_ids: _Optional[_Iterable[str]] = ..., answer: _Optional[_Union[Answer, _Mapping]] = ...) -> None: ...

class Interrupt(_message.Message):
    __slots__ = ("id", "node", "value", "answer", "unchanged")
    ID_FIELD_NUMBER: _ClassVar[int]
    NODE_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    ANSWER_FIELD_NUMBER: _ClassVar[int]
    UNCHANGED_FIELD_NUMBER: _ClassVar[int]
    id: str
    node: str
    value: Value
    answer: Answer
    unchanged: bool
    def __init__(self, id: _Optional[str] = ..., node: _Optional[str] = ..., value: _Optional[_Union[Value, _Mapping]] = ..., answer: _Optional[_Union[Answer, _Mapping]] = ..., unchanged: bool = ...) -> None: ...

class Answer(_message.Message):
    __slots__ = ("interrupt_id", "value", "by", "create_time")
    INTERRUPT_ID_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    BY_FIELD_NUMBER: _ClassVar[int]
    CREATE_TIME_FIELD_NUMBER: _ClassVar[int]
    interrupt_id: str
    value: Value
    by: str
    create_time: _timestamp_pb2.Timestamp
    def __init__(self, interrupt_id: _Optional[str] = ..., value: _Optional[_Union[Value, _Mapping]] = ..., by: _Optional[str] = ..., create_time: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ...) -> None: ...

class Graph(_message.Message):
    __slots__ = ("nodes", "edges")
    NODES_FIELD_NUMBER: _ClassVar[int]
    EDGES_FIELD_NUMBER: _ClassVar[int]
    nodes: _containers.RepeatedScalarFieldContainer[str]
    edges: _containers.RepeatedCompositeFieldContainer[Edge]
    def __init__(self, nodes: _Optional[_Iterable[str]] = ..., edges: _Optional[_Iterable[_Union[Edge, _Mapping]]] = ...) -> None: ...

class Edge(_message.Message):
    __slots__ = ("source", "target", "conditional")
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    TARGET_FIELD_NUMBER: _ClassVar[int]
    CONDITIONAL_FIELD_NUMBER: _ClassVar[int]
    source: str
    target: str
    conditional: bool
    def __init__(self, source: _Optional[str] = ..., target: _Optional[str] = ..., conditional: bool = ...) -> None: ...

class Write(_message.Message):
    __slots__ = ("index", "key", "value", "amends")
    INDEX_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    AMENDS_FIELD_NUMBER: _ClassVar[int]
    index: int
    key: str
    value: Value
    amends: bool
    def __init__(self, index: _Optional[int] = ..., key: _Optional[str] = ..., value: _Optional[_Union[Value, _Mapping]] = ..., amends: bool = ...) -> None: ...

class Condition(_message.Message):
    __slots__ = ("expected_revision", "writer_id", "lease_id", "min_revision", "respect_claim")
    EXPECTED_REVISION_FIELD_NUMBER: _ClassVar[int]
    WRITER_ID_FIELD_NUMBER: _ClassVar[int]
    LEASE_ID_FIELD_NUMBER: _ClassVar[int]
    MIN_REVISION_FIELD_NUMBER: _ClassVar[int]
    RESPECT_CLAIM_FIELD_NUMBER: _ClassVar[int]
    expected_revision: int
    writer_id: str
    lease_id: str
    min_revision: int
    respect_claim: bool
    def __init__(self, expected_revision: _Optional[int] = ..., writer_id: _Optional[str] = ..., lease_id: _Optional[str] = ..., min_revision: _Optional[int] = ..., respect_claim: bool = ...) -> None: ...

class Retention(_message.Message):
    __slots__ = ("ttl", "keep_last")
    TTL_FIELD_NUMBER: _ClassVar[int]
    KEEP_LAST_FIELD_NUMBER: _ClassVar[int]
    ttl: _duration_pb2.Duration
    keep_last: int
    def __init__(self, ttl: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., keep_last: _Optional[int] = ...) -> None: ...

class ThreadChanges(_message.Message):
    __slots__ = ("labels", "retention", "fixed_labels", "graph")
    class LabelsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class FixedLabelsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    LABELS_FIELD_NUMBER: _ClassVar[int]
    RETENTION_FIELD_NUMBER: _ClassVar[int]
    FIXED_LABELS_FIELD_NUMBER: _ClassVar[int]
    GRAPH_FIELD_NUMBER: _ClassVar[int]
    labels: _containers.ScalarMap[str, str]
    retention: Retention
    fixed_labels: _containers.ScalarMap[str, str]
    graph: Graph
    def __init__(self, labels: _Optional[_Mapping[str, str]] = ..., retention: _Optional[_Union[Retention, _Mapping]] = ..., fixed_labels: _Optional[_Mapping[str, str]] = ..., graph: _Optional[_Union[Graph, _Mapping]] = ...) -> None: ...

class Thread(_message.Message):
    __slots__ = ("thread_id", "revision", "labels", "status", "head_id", "next", "create_time", "update_time", "expire_time", "retention", "size_bytes", "checkpoint_count", "forked_from", "generation", "preview", "tags", "fixed_labels", "answer_time", "cursor", "interrupts", "graph", "hold")
    class LabelsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class TagsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    THREAD_ID_FIELD_NUMBER: _ClassVar[int]
    REVISION_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    HEAD_ID_FIELD_NUMBER: _ClassVar[int]
    NEXT_FIELD_NUMBER: _ClassVar[int]
    CREATE_TIME_FIELD_NUMBER: _ClassVar[int]
    UPDATE_TIME_FIELD_NUMBER: _ClassVar[int]
    EXPIRE_TIME_FIELD_NUMBER: _ClassVar[int]
    RETENTION_FIELD_NUMBER: _ClassVar[int]
    SIZE_BYTES_FIELD_NUMBER: _ClassVar[int]
    CHECKPOINT_COUNT_FIELD_NUMBER: _ClassVar[int]
    FORKED_FROM_FIELD_NUMBER: _ClassVar[int]
    GENERATION_FIELD_NUMBER: _ClassVar[int]
    PREVIEW_FIELD_NUMBER: _ClassVar[int]
    TAGS_FIELD_NUMBER: _ClassVar[int]
    FIXED_LABELS_FIELD_NUMBER: _ClassVar[int]
    ANSWER_TIME_FIELD_NUMBER: _ClassVar[int]
    CURSOR_FIELD_NUMBER: _ClassVar[int]
    INTERRUPTS_FIELD_NUMBER: _ClassVar[int]
    GRAPH_FIELD_NUMBER: _ClassVar[int]
    HOLD_FIELD_NUMBER: _ClassVar[int]
    thread_id: str
    revision: int
    labels: _containers.ScalarMap[str, str]
    status: Status
    head_id: str
    next: _containers.RepeatedScalarFieldContainer[str]
    create_time: _timestamp_pb2.Timestamp
    update_time: _timestamp_pb2.Timestamp
    expire_time: _timestamp_pb2.Timestamp
    retention: Retention
    size_bytes: int
    checkpoint_count: int
    forked_from: Origin
    generation: int
    preview: str
    tags: _containers.ScalarMap[str, str]
    fixed_labels: _containers.RepeatedScalarFieldContainer[str]
    answer_time: _timestamp_pb2.Timestamp
    cursor: str
    interrupts: _containers.RepeatedCompositeFieldContainer[Interrupt]
    graph: Graph
    hold: Hold
    def __init__(self, thread_id: _Optional[str] = ..., revision: _Optional[int] = ..., labels: _Optional[_Mapping[str, str]] = ..., status: _Optional[_Union[Status, str]] = ..., head_id: _Optional[str] = ..., next: _Optional[_Iterable[str]] = ..., create_time: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., update_time: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., expire_time: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., retention: _Optional[_Union[Retention, _Mapping]] = ..., size_bytes: _Optional[int] = ..., checkpoint_count: _Optional[int] = ..., forked_from: _Optional[_Union[Origin, _Mapping]] = ..., generation: _Optional[int] = ..., preview: _Optional[str] = ..., tags: _Optional[_Mapping[str, str]] = ..., fixed_labels: _Optional[_Iterable[str]] = ..., answer_time: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., cursor: _Optional[str] = ..., interrupts: _Optional[_Iterable[_Union[Interrupt, _Mapping]]] = ..., graph: _Optional[_Union[Graph, _Mapping]] = ..., hold: _Optional[_Union[Hold, _Mapping]] = ...) -> None: ...

class Hold(_message.Message):
    __slots__ = ("reason", "by", "create_time")
    REASON_FIELD_NUMBER: _ClassVar[int]
    BY_FIELD_NUMBER: _ClassVar[int]
    CREATE_TIME_FIELD_NUMBER: _ClassVar[int]
    reason: str
    by: str
    create_time: _timestamp_pb2.Timestamp
    def __init__(self, reason: _Optional[str] = ..., by: _Optional[str] = ..., create_time: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ...) -> None: ...

class Origin(_message.Message):
    __slots__ = ("thread_id", "checkpoint_id")
    THREAD_ID_FIELD_NUMBER: _ClassVar[int]
    CHECKPOINT_ID_FIELD_NUMBER: _ClassVar[int]
    thread_id: str
    checkpoint_id: str
    def __init__(self, thread_id: _Optional[str] = ..., checkpoint_id: _Optional[str] = ...) -> None: ...

class Receipt(_message.Message):
    __slots__ = ("key", "idempotency_key", "arguments", "result", "create_time")
    KEY_FIELD_NUMBER: _ClassVar[int]
    IDEMPOTENCY_KEY_FIELD_NUMBER: _ClassVar[int]
    ARGUMENTS_FIELD_NUMBER: _ClassVar[int]
    RESULT_FIELD_NUMBER: _ClassVar[int]
    CREATE_TIME_FIELD_NUMBER: _ClassVar[int]
    key: str
    idempotency_key: str
    arguments: Value
    result: Value
    create_time: _timestamp_pb2.Timestamp
    def __init__(self, key: _Optional[str] = ..., idempotency_key: _Optional[str] = ..., arguments: _Optional[_Union[Value, _Mapping]] = ..., result: _Optional[_Union[Value, _Mapping]] = ..., create_time: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ...) -> None: ...

class PutRequest(_message.Message):
    __slots__ = ("thread_id", "request_id", "condition", "checkpoint", "follow_head", "writes", "changes", "definitions", "earlier")
    THREAD_ID_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    CONDITION_FIELD_NUMBER: _ClassVar[int]
    CHECKPOINT_FIELD_NUMBER: _ClassVar[int]
    FOLLOW_HEAD_FIELD_NUMBER: _ClassVar[int]
    WRITES_FIELD_NUMBER: _ClassVar[int]
    CHANGES_FIELD_NUMBER: _ClassVar[int]
    DEFINITIONS_FIELD_NUMBER: _ClassVar[int]
    EARLIER_FIELD_NUMBER: _ClassVar[int]
    thread_id: str
    request_id: str
    condition: Condition
    checkpoint: Checkpoint
    follow_head: bool
    writes: _containers.RepeatedCompositeFieldContainer[TaskWrites]
    changes: ThreadChanges
    definitions: _containers.RepeatedCompositeFieldContainer[Definition]
    earlier: _containers.RepeatedCompositeFieldContainer[Checkpoint]
    def __init__(self, thread_id: _Optional[str] = ..., request_id: _Optional[str] = ..., condition: _Optional[_Union[Condition, _Mapping]] = ..., checkpoint: _Optional[_Union[Checkpoint, _Mapping]] = ..., follow_head: bool = ..., writes: _Optional[_Iterable[_Union[TaskWrites, _Mapping]]] = ..., changes: _Optional[_Union[ThreadChanges, _Mapping]] = ..., definitions: _Optional[_Iterable[_Union[Definition, _Mapping]]] = ..., earlier: _Optional[_Iterable[_Union[Checkpoint, _Mapping]]] = ...) -> None: ...

class PutResponse(_message.Message):
    __slots__ = ("revision", "checkpoint_id", "parent_id", "create_time", "value_id_prefix")
    REVISION_FIELD_NUMBER: _ClassVar[int]
    CHECKPOINT_ID_FIELD_NUMBER: _ClassVar[int]
    PARENT_ID_FIELD_NUMBER: _ClassVar[int]
    CREATE_TIME_FIELD_NUMBER: _ClassVar[int]
    VALUE_ID_PREFIX_FIELD_NUMBER: _ClassVar[int]
    revision: int
    checkpoint_id: str
    parent_id: str
    create_time: _timestamp_pb2.Timestamp
    value_id_prefix: bytes
    def __init__(self, revision: _Optional[int] = ..., checkpoint_id: _Optional[str] = ..., parent_id: _Optional[str] = ..., create_time: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., value_id_prefix: _Optional[bytes] = ...) -> None: ...

class PutWritesRequest(_message.Message):
    __slots__ = ("thread_id", "request_id", "condition", "writes", "changes", "definitions")
    THREAD_ID_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    CONDITION_FIELD_NUMBER: _ClassVar[int]
    WRITES_FIELD_NUMBER: _ClassVar[int]
    CHANGES_FIELD_NUMBER: _ClassVar[int]
    DEFINITIONS_FIELD_NUMBER: _ClassVar[int]
    thread_id: str
    request_id: str
    condition: Condition
    writes: _containers.RepeatedCompositeFieldContainer[TaskWrites]
    changes: ThreadChanges
    definitions: _containers.RepeatedCompositeFieldContainer[Definition]
    def __init__(self, thread_id: _Optional[str] = ..., request_id: _Optional[str] = ..., condition: _Optional[_Union[Condition, _Mapping]] = ..., writes: _Optional[_Iterable[_Union[TaskWrites, _Mapping]]] = ..., changes: _Optional[_Union[ThreadChanges, _Mapping]] = ..., definitions: _Optional[_Iterable[_Union[Definition, _Mapping]]] = ...) -> None: ...

class PutWritesResponse(_message.Message):
    __slots__ = ("revision", "value_id_prefix")
    REVISION_FIELD_NUMBER: _ClassVar[int]
    VALUE_ID_PREFIX_FIELD_NUMBER: _ClassVar[int]
    revision: int
    value_id_prefix: bytes
    def __init__(self, revision: _Optional[int] = ..., value_id_prefix: _Optional[bytes] = ...) -> None: ...

class GetRequest(_message.Message):
    __slots__ = ("thread_id", "namespace", "checkpoint_id", "generation", "sharing", "lease_id")
    THREAD_ID_FIELD_NUMBER: _ClassVar[int]
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    CHECKPOINT_ID_FIELD_NUMBER: _ClassVar[int]
    GENERATION_FIELD_NUMBER: _ClassVar[int]
    SHARING_FIELD_NUMBER: _ClassVar[int]
    LEASE_ID_FIELD_NUMBER: _ClassVar[int]
    thread_id: str
    namespace: str
    checkpoint_id: str
    generation: int
    sharing: Sharing
    lease_id: str
    def __init__(self, thread_id: _Optional[str] = ..., namespace: _Optional[str] = ..., checkpoint_id: _Optional[str] = ..., generation: _Optional[int] = ..., sharing: _Optional[_Union[Sharing, _Mapping]] = ..., lease_id: _Optional[str] = ...) -> None: ...

class GetResponse(_message.Message):
    __slots__ = ("revision", "checkpoint", "head_id", "definitions")
    REVISION_FIELD_NUMBER: _ClassVar[int]
    CHECKPOINT_FIELD_NUMBER: _ClassVar[int]
    HEAD_ID_FIELD_NUMBER: _ClassVar[int]
    DEFINITIONS_FIELD_NUMBER: _ClassVar[int]
    revision: int
    checkpoint: Checkpoint
    head_id: str
    definitions: _containers.RepeatedCompositeFieldContainer[Definition]
    def __init__(self, revision: _Optional[int] = ..., checkpoint: _Optional[_Union[Checkpoint, _Mapping]] = ..., head_id: _Optional[str] = ..., definitions: _Optional[_Iterable[_Union[Definition, _Mapping]]] = ...) -> None: ...

class ListRequest(_message.Message):
    __slots__ = ("thread_id", "namespace", "generation", "before_id", "filter", "omit_state", "page_size", "page_token", "sharing")
    THREAD_ID_FIELD_NUMBER: _ClassVar[int]
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    GENERATION_FIELD_NUMBER: _ClassVar[int]
    BEFORE_ID_FIELD_NUMBER: _ClassVar[int]
    FILTER_FIELD_NUMBER: _ClassVar[int]
    OMIT_STATE_FIELD_NUMBER: _ClassVar[int]
    PAGE_SIZE_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    SHARING_FIELD_NUMBER: _ClassVar[int]
    thread_id: str
    namespace: str
    generation: int
    before_id: str
    filter: Value
    omit_state: bool
    page_size: int
    page_token: str
    sharing: Sharing
    def __init__(self, thread_id: _Optional[str] = ..., namespace: _Optional[str] = ..., generation: _Optional[int] = ..., before_id: _Optional[str] = ..., filter: _Optional[_Union[Value, _Mapping]] = ..., omit_state: bool = ..., page_size: _Optional[int] = ..., page_token: _Optional[str] = ..., sharing: _Optional[_Union[Sharing, _Mapping]] = ...) -> None: ...

class ListResponse(_message.Message):
    __slots__ = ("checkpoints", "next_page_token", "revision", "definitions")
    CHECKPOINTS_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    REVISION_FIELD_NUMBER: _ClassVar[int]
    DEFINITIONS_FIELD_NUMBER: _ClassVar[int]
    checkpoints: _containers.RepeatedCompositeFieldContainer[Checkpoint]
    next_page_token: str
    revision: int
    definitions: _containers.RepeatedCompositeFieldContainer[Definition]
    def __init__(self, checkpoints: _Optional[_Iterable[_Union[Checkpoint, _Mapping]]] = ..., next_page_token: _Optional[str] = ..., revision: _Optional[int] = ..., definitions: _Optional[_Iterable[_Union[Definition, _Mapping]]] = ...) -> None: ...

class ListDeltasRequest(_message.Message):
    __slots__ = ("thread_id", "namespace", "checkpoint_id", "keys", "generation", "page_token", "sharing")
    THREAD_ID_FIELD_NUMBER: _ClassVar[int]
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    CHECKPOINT_ID_FIELD_NUMBER: _ClassVar[int]
    KEYS_FIELD_NUMBER: _ClassVar[int]
    GENERATION_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    SHARING_FIELD_NUMBER: _ClassVar[int]
    thread_id: str
    namespace: str
    checkpoint_id: str
    keys: _containers.RepeatedScalarFieldContainer[str]
    generation: int
    page_token: str
    sharing: Sharing
    def __init__(self, thread_id: _Optional[str] = ..., namespace: _Optional[str] = ..., checkpoint_id: _Optional[str] = ..., keys: _Optional[_Iterable[str]] = ..., generation: _Optional[int] = ..., page_token: _Optional[str] = ..., sharing: _Optional[_Union[Sharing, _Mapping]] = ...) -> None: ...

class ListDeltasResponse(_message.Message):
    __slots__ = ("ancestors", "next_page_token", "definitions")
    ANCESTORS_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    DEFINITIONS_FIELD_NUMBER: _ClassVar[int]
    ancestors: _containers.RepeatedCompositeFieldContainer[Checkpoint]
    next_page_token: str
    definitions: _containers.RepeatedCompositeFieldContainer[Definition]
    def __init__(self, ancestors: _Optional[_Iterable[_Union[Checkpoint, _Mapping]]] = ..., next_page_token: _Optional[str] = ..., definitions: _Optional[_Iterable[_Union[Definition, _Mapping]]] = ...) -> None: ...

class DeleteRequest(_message.Message):
    __slots__ = ("thread_id", "request_id", "condition")
    THREAD_ID_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    CONDITION_FIELD_NUMBER: _ClassVar[int]
    thread_id: str
    request_id: str
    condition: Condition
    def __init__(self, thread_id: _Optional[str] = ..., request_id: _Optional[str] = ..., condition: _Optional[_Union[Condition, _Mapping]] = ...) -> None: ...

class DeleteResponse(_message.Message):
    __slots__ = ("deleted",)
    DELETED_FIELD_NUMBER: _ClassVar[int]
    deleted: bool
    def __init__(self, deleted: bool = ...) -> None: ...

class ForkRequest(_message.Message):
    __slots__ = ("thread_id", "request_id", "target_thread_id", "checkpoint_id", "generation", "scope", "changes")
    THREAD_ID_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    TARGET_THREAD_ID_FIELD_NUMBER: _ClassVar[int]
    CHECKPOINT_ID_FIELD_NUMBER: _ClassVar[int]
    GENERATION_FIELD_NUMBER: _ClassVar[int]
    SCOPE_FIELD_NUMBER: _ClassVar[int]
    CHANGES_FIELD_NUMBER: _ClassVar[int]
    thread_id: str
    request_id: str
    target_thread_id: str
    checkpoint_id: str
    generation: int
    scope: ForkScope
    changes: ThreadChanges
    def __init__(self, thread_id: _Optional[str] = ..., request_id: _Optional[str] = ..., target_thread_id: _Optional[str] = ..., checkpoint_id: _Optional[str] = ..., generation: _Optional[int] = ..., scope: _Optional[_Union[ForkScope, str]] = ..., changes: _Optional[_Union[ThreadChanges, _Mapping]] = ...) -> None: ...

class ForkResponse(_message.Message):
    __slots__ = ("thread",)
    THREAD_FIELD_NUMBER: _ClassVar[int]
    thread: Thread
    def __init__(self, thread: _Optional[_Union[Thread, _Mapping]] = ...) -> None: ...

class ListThreadsRequest(_message.Message):
    __slots__ = ("thread_id", "labels", "status", "idle_for", "run_id", "page_size", "page_token", "skip_damaged", "next", "with_interrupts", "with_graph")
    class LabelsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    THREAD_ID_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    IDLE_FOR_FIELD_NUMBER: _ClassVar[int]
    RUN_ID_FIELD_NUMBER: _ClassVar[int]
    PAGE_SIZE_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    SKIP_DAMAGED_FIELD_NUMBER: _ClassVar[int]
    NEXT_FIELD_NUMBER: _ClassVar[int]
    WITH_INTERRUPTS_FIELD_NUMBER: _ClassVar[int]
    WITH_GRAPH_FIELD_NUMBER: _ClassVar[int]
    thread_id: str
    labels: _containers.ScalarMap[str, str]
    status: Status
    idle_for: _duration_pb2.Duration
    run_id: str
    page_size: int
    page_token: str
    skip_damaged: bool
    next: str
    with_interrupts: bool
    with_graph: bool
    def __init__(self, thread_id: _Optional[str] = ..., labels: _Optional[_Mapping[str, str]] = ..., status: _Optional[_Union[Status, str]] = ..., idle_for: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., run_id: _Optional[str] = ..., page_size: _Optional[int] = ..., page_token: _Optional[str] = ..., skip_damaged: bool = ..., next: _Optional[str] = ..., with_interrupts: bool = ..., with_graph: bool = ...) -> None: ...

class ListThreadsResponse(_message.Message):
    __slots__ = ("threads", "next_page_token", "damaged_count")
    THREADS_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    DAMAGED_COUNT_FIELD_NUMBER: _ClassVar[int]
    threads: _containers.RepeatedCompositeFieldContainer[Thread]
    next_page_token: str
    damaged_count: int
    def __init__(self, threads: _Optional[_Iterable[_Union[Thread, _Mapping]]] = ..., next_page_token: _Optional[str] = ..., damaged_count: _Optional[int] = ...) -> None: ...

class UpdateThreadRequest(_message.Message):
    __slots__ = ("thread_id", "request_id", "changes", "remove_labels", "reset_retention", "expected")
    THREAD_ID_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    CHANGES_FIELD_NUMBER: _ClassVar[int]
    REMOVE_LABELS_FIELD_NUMBER: _ClassVar[int]
    RESET_RETENTION_FIELD_NUMBER: _ClassVar[int]
    EXPECTED_FIELD_NUMBER: _ClassVar[int]
    thread_id: str
    request_id: str
    changes: ThreadChanges
    remove_labels: _containers.RepeatedScalarFieldContainer[str]
    reset_retention: bool
    expected: ThreadSettings
    def __init__(self, thread_id: _Optional[str] = ..., request_id: _Optional[str] = ..., changes: _Optional[_Union[ThreadChanges, _Mapping]] = ..., remove_labels: _Optional[_Iterable[str]] = ..., reset_retention: bool = ..., expected: _Optional[_Union[ThreadSettings, _Mapping]] = ...) -> None: ...

class ThreadSettings(_message.Message):
    __slots__ = ("labels", "retention")
    class LabelsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    LABELS_FIELD_NUMBER: _ClassVar[int]
    RETENTION_FIELD_NUMBER: _ClassVar[int]
    labels: _containers.ScalarMap[str, str]
    retention: Retention
    def __init__(self, labels: _Optional[_Mapping[str, str]] = ..., retention: _Optional[_Union[Retention, _Mapping]] = ...) -> None: ...

class UpdateThreadResponse(_message.Message):
    __slots__ = ("thread",)
    THREAD_FIELD_NUMBER: _ClassVar[int]
    thread: Thread
    def __init__(self, thread: _Optional[_Union[Thread, _Mapping]] = ...) -> None: ...

class UndoRequest(_message.Message):
    __slots__ = ("thread_id", "request_id", "condition")
    THREAD_ID_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    CONDITION_FIELD_NUMBER: _ClassVar[int]
    thread_id: str
    request_id: str
    condition: Condition
    def __init__(self, thread_id: _Optional[str] = ..., request_id: _Optional[str] = ..., condition: _Optional[_Union[Condition, _Mapping]] = ...) -> None: ...

class UndoResponse(_message.Message):
    __slots__ = ("thread",)
    THREAD_FIELD_NUMBER: _ClassVar[int]
    thread: Thread
    def __init__(self, thread: _Optional[_Union[Thread, _Mapping]] = ...) -> None: ...

class RestoreRequest(_message.Message):
    __slots__ = ("thread_id", "request_id", "condition", "checkpoint_id", "values", "next", "preview")
    class ValuesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Value
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Value, _Mapping]] = ...) -> None: ...
    THREAD_ID_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    CONDITION_FIELD_NUMBER: _ClassVar[int]
    CHECKPOINT_ID_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    NEXT_FIELD_NUMBER: _ClassVar[int]
    PREVIEW_FIELD_NUMBER: _ClassVar[int]
    thread_id: str
    request_id: str
    condition: Condition
    checkpoint_id: str
    values: _containers.MessageMap[str, Value]
    next: NextNodes
    preview: str
    def __init__(self, thread_id: _Optional[str] = ..., request_id: _Optional[str] = ..., condition: _Optional[_Union[Condition, _Mapping]] = ..., checkpoint_id: _Optional[str] = ..., values: _Optional[_Mapping[str, Value]] = ..., next: _Optional[_Union[NextNodes, _Mapping]] = ..., preview: _Optional[str] = ...) -> None: ...

class NextNodes(_message.Message):
    __slots__ = ("nodes",)
    NODES_FIELD_NUMBER: _ClassVar[int]
    nodes: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, nodes: _Optional[_Iterable[str]] = ...) -> None: ...

class RestoreResponse(_message.Message):
    __slots__ = ("thread",)
    THREAD_FIELD_NUMBER: _ClassVar[int]
    thread: Thread
    def __init__(self, thread: _Optional[_Union[Thread, _Mapping]] = ...) -> None: ...

class TagRequest(_message.Message):
    __slots__ = ("thread_id", "request_id", "name", "checkpoint_id", "expected_checkpoint_id")
    THREAD_ID_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    CHECKPOINT_ID_FIELD_NUMBER: _ClassVar[int]
    EXPECTED_CHECKPOINT_ID_FIELD_NUMBER: _ClassVar[int]
    thread_id: str
    request_id: str
    name: str
    checkpoint_id: str
    expected_checkpoint_id: str
    def __init__(self, thread_id: _Optional[str] = ..., request_id: _Optional[str] = ..., name: _Optional[str] = ..., checkpoint_id: _Optional[str] = ..., expected_checkpoint_id: _Optional[str] = ...) -> None: ...

class TagResponse(_message.Message):
    __slots__ = ("thread",)
    THREAD_FIELD_NUMBER: _ClassVar[int]
    thread: Thread
    def __init__(self, thread: _Optional[_Union[Thread, _Mapping]] = ...) -> None: ...

class UntagRequest(_message.Message):
    __slots__ = ("thread_id", "request_id", "name", "expected_checkpoint_id")
    THREAD_ID_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    EXPECTED_CHECKPOINT_ID_FIELD_NUMBER: _ClassVar[int]
    thread_id: str
    request_id: str
    name: str
    expected_checkpoint_id: str
    def __init__(self, thread_id: _Optional[str] = ..., request_id: _Optional[str] = ..., name: _Optional[str] = ..., expected_checkpoint_id: _Optional[str] = ...) -> None: ...

class UntagResponse(_message.Message):
    __slots__ = ("thread",)
    THREAD_FIELD_NUMBER: _ClassVar[int]
    thread: Thread
    def __init__(self, thread: _Optional[_Union[Thread, _Mapping]] = ...) -> None: ...

class PlaceHoldRequest(_message.Message):
    __slots__ = ("thread_id", "request_id", "reason")
    THREAD_ID_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    thread_id: str
    request_id: str
    reason: str
    def __init__(self, thread_id: _Optional[str] = ..., request_id: _Optional[str] = ..., reason: _Optional[str] = ...) -> None: ...

class PlaceHoldResponse(_message.Message):
    __slots__ = ("thread",)
    THREAD_FIELD_NUMBER: _ClassVar[int]
    thread: Thread
    def __init__(self, thread: _Optional[_Union[Thread, _Mapping]] = ...) -> None: ...

class LiftHoldRequest(_message.Message):
    __slots__ = ("thread_id", "request_id")
    THREAD_ID_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    thread_id: str
    request_id: str
    def __init__(self, thread_id: _Optional[str] = ..., request_id: _Optional[str] = ...) -> None: ...

class LiftHoldResponse(_message.Message):
    __slots__ = ("thread",)
    THREAD_FIELD_NUMBER: _ClassVar[int]
    thread: Thread
    def __init__(self, thread: _Optional[_Union[Thread, _Mapping]] = ...) -> None: ...

class AnswerRequest(_message.Message):
    __slots__ = ("thread_id", "request_id", "interrupt_id", "value", "expected_revision", "by")
    THREAD_ID_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    INTERRUPT_ID_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    EXPECTED_REVISION_FIELD_NUMBER: _ClassVar[int]
    BY_FIELD_NUMBER: _ClassVar[int]
    thread_id: str
    request_id: str
    interrupt_id: str
    value: Value
    expected_revision: int
    by: str
    def __init__(self, thread_id: _Optional[str] = ..., request_id: _Optional[str] = ..., interrupt_id: _Optional[str] = ..., value: _Optional[_Union[Value, _Mapping]] = ..., expected_revision: _Optional[int] = ..., by: _Optional[str] = ...) -> None: ...

class AnswerResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class WatchRequest(_message.Message):
    __slots__ = ("thread_id", "labels", "status", "next")
    class LabelsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    THREAD_ID_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    NEXT_FIELD_NUMBER: _ClassVar[int]
    thread_id: str
    labels: _containers.ScalarMap[str, str]
    status: Status
    next: str
    def __init__(self, thread_id: _Optional[str] = ..., labels: _Optional[_Mapping[str, str]] = ..., status: _Optional[_Union[Status, str]] = ..., next: _Optional[str] = ...) -> None: ...

class WatchResponse(_message.Message):
    __slots__ = ("threads", "gone")
    THREADS_FIELD_NUMBER: _ClassVar[int]
    GONE_FIELD_NUMBER: _ClassVar[int]
    threads: _containers.RepeatedCompositeFieldContainer[Thread]
    gone: bool
    def __init__(self, threads: _Optional[_Iterable[_Union[Thread, _Mapping]]] = ..., gone: bool = ...) -> None: ...

class PruneRequest(_message.Message):
    __slots__ = ("thread_id", "request_id", "condition", "keep_last", "run_ids", "released", "validate_only")
    THREAD_ID_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    CONDITION_FIELD_NUMBER: _ClassVar[int]
    KEEP_LAST_FIELD_NUMBER: _ClassVar[int]
    RUN_IDS_FIELD_NUMBER: _ClassVar[int]
    RELEASED_FIELD_NUMBER: _ClassVar[int]
    VALIDATE_ONLY_FIELD_NUMBER: _ClassVar[int]
    thread_id: str
    request_id: str
    condition: Condition
    keep_last: int
    run_ids: _containers.RepeatedScalarFieldContainer[str]
    released: bool
    validate_only: bool
    def __init__(self, thread_id: _Optional[str] = ..., request_id: _Optional[str] = ..., condition: _Optional[_Union[Condition, _Mapping]] = ..., keep_last: _Optional[int] = ..., run_ids: _Optional[_Iterable[str]] = ..., released: bool = ..., validate_only: bool = ...) -> None: ...

class PruneResponse(_message.Message):
    __slots__ = ("removed_checkpoints", "revision")
    REMOVED_CHECKPOINTS_FIELD_NUMBER: _ClassVar[int]
    REVISION_FIELD_NUMBER: _ClassVar[int]
    removed_checkpoints: int
    revision: int
    def __init__(self, removed_checkpoints: _Optional[int] = ..., revision: _Optional[int] = ...) -> None: ...

class ReleaseRequest(_message.Message):
    __slots__ = ("thread_id", "request_id", "condition")
    THREAD_ID_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    CONDITION_FIELD_NUMBER: _ClassVar[int]
    thread_id: str
    request_id: str
    condition: Condition
    def __init__(self, thread_id: _Optional[str] = ..., request_id: _Optional[str] = ..., condition: _Optional[_Union[Condition, _Mapping]] = ...) -> None: ...

class ReleaseResponse(_message.Message):
    __slots__ = ("generation", "revision")
    GENERATION_FIELD_NUMBER: _ClassVar[int]
    REVISION_FIELD_NUMBER: _ClassVar[int]
    generation: int
    revision: int
    def __init__(self, generation: _Optional[int] = ..., revision: _Optional[int] = ...) -> None: ...

class AcquireLeaseRequest(_message.Message):
    __slots__ = ("thread_id", "request_id", "lease_id", "ttl", "holder", "renew")
    THREAD_ID_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    LEASE_ID_FIELD_NUMBER: _ClassVar[int]
    TTL_FIELD_NUMBER: _ClassVar[int]
    HOLDER_FIELD_NUMBER: _ClassVar[int]
    RENEW_FIELD_NUMBER: _ClassVar[int]
    thread_id: str
    request_id: str
    lease_id: str
    ttl: _duration_pb2.Duration
    holder: str
    renew: bool
    def __init__(self, thread_id: _Optional[str] = ..., request_id: _Optional[str] = ..., lease_id: _Optional[str] = ..., ttl: _Optional[_Union[_duration_pb2.Duration, _Mapping]] = ..., holder: _Optional[str] = ..., renew: bool = ...) -> None: ...

class AcquireLeaseResponse(_message.Message):
    __slots__ = ("expire_time", "revision")
    EXPIRE_TIME_FIELD_NUMBER: _ClassVar[int]
    REVISION_FIELD_NUMBER: _ClassVar[int]
    expire_time: _timestamp_pb2.Timestamp
    revision: int
    def __init__(self, expire_time: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., revision: _Optional[int] = ...) -> None: ...

class ReleaseLeaseRequest(_message.Message):
    __slots__ = ("thread_id", "lease_id")
    THREAD_ID_FIELD_NUMBER: _ClassVar[int]
    LEASE_ID_FIELD_NUMBER: _ClassVar[int]
    thread_id: str
    lease_id: str
    def __init__(self, thread_id: _Optional[str] = ..., lease_id: _Optional[str] = ...) -> None: ...

class ReleaseLeaseResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class AcquireClaimRequest(_message.Message):
    __slots__ = ("thread_id", "writer_id", "expected_revision", "renew")
    THREAD_ID_FIELD_NUMBER: _ClassVar[int]
    WRITER_ID_FIELD_NUMBER: _ClassVar[int]
    EXPECTED_REVISION_FIELD_NUMBER: _ClassVar[int]
    RENEW_FIELD_NUMBER: _ClassVar[int]
    thread_id: str
    writer_id: str
    expected_revision: int
    renew: bool
    def __init__(self, thread_id: _Optional[str] = ..., writer_id: _Optional[str] = ..., expected_revision: _Optional[int] = ..., renew: bool = ...) -> None: ...

class AcquireClaimResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ReleaseClaimRequest(_message.Message):
    __slots__ = ("thread_id", "writer_id")
    THREAD_ID_FIELD_NUMBER: _ClassVar[int]
    WRITER_ID_FIELD_NUMBER: _ClassVar[int]
    thread_id: str
    writer_id: str
    def __init__(self, thread_id: _Optional[str] = ..., writer_id: _Optional[str] = ...) -> None: ...

class ReleaseClaimResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class WithdrawRequest(_message.Message):
    __slots__ = ("thread_id", "request_ids")
    THREAD_ID_FIELD_NUMBER: _ClassVar[int]
    REQUEST_IDS_FIELD_NUMBER: _ClassVar[int]
    thread_id: str
    request_ids: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, thread_id: _Optional[str] = ..., request_ids: _Optional[_Iterable[str]] = ...) -> None: ...

class WithdrawResponse(_message.Message):
    __slots__ = ("revision",)
    REVISION_FIELD_NUMBER: _ClassVar[int]
    revision: int
    def __init__(self, revision: _Optional[int] = ...) -> None: ...

class RecordIntentRequest(_message.Message):
    __slots__ = ("thread_id", "request_id", "lease_id", "key", "arguments")
    THREAD_ID_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    LEASE_ID_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    ARGUMENTS_FIELD_NUMBER: _ClassVar[int]
    thread_id: str
    request_id: str
    lease_id: str
    key: str
    arguments: Value
    def __init__(self, thread_id: _Optional[str] = ..., request_id: _Optional[str] = ..., lease_id: _Optional[str] = ..., key: _Optional[str] = ..., arguments: _Optional[_Union[Value, _Mapping]] = ...) -> None: ...

class RecordIntentResponse(_message.Message):
    __slots__ = ("created", "receipt")
    CREATED_FIELD_NUMBER: _ClassVar[int]
    RECEIPT_FIELD_NUMBER: _ClassVar[int]
    created: bool
    receipt: Receipt
    def __init__(self, created: bool = ..., receipt: _Optional[_Union[Receipt, _Mapping]] = ...) -> None: ...

class RecordResultRequest(_message.Message):
    __slots__ = ("thread_id", "key", "idempotency_key", "result")
    THREAD_ID_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    IDEMPOTENCY_KEY_FIELD_NUMBER: _ClassVar[int]
    RESULT_FIELD_NUMBER: _ClassVar[int]
    thread_id: str
    key: str
    idempotency_key: str
    result: Value
    def __init__(self, thread_id: _Optional[str] = ..., key: _Optional[str] = ..., idempotency_key: _Optional[str] = ..., result: _Optional[_Union[Value, _Mapping]] = ...) -> None: ...

class RecordResultResponse(_message.Message):
    __slots__ = ("receipt",)
    RECEIPT_FIELD_NUMBER: _ClassVar[int]
    receipt: Receipt
    def __init__(self, receipt: _Optional[_Union[Receipt, _Mapping]] = ...) -> None: ...

class ThreadPart(_message.Message):
    __slots__ = ("thread", "checkpoint", "writes", "receipt", "release", "end", "definitions")
    THREAD_FIELD_NUMBER: _ClassVar[int]
    CHECKPOINT_FIELD_NUMBER: _ClassVar[int]
    WRITES_FIELD_NUMBER: _ClassVar[int]
    RECEIPT_FIELD_NUMBER: _ClassVar[int]
    RELEASE_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    DEFINITIONS_FIELD_NUMBER: _ClassVar[int]
    thread: Thread
    checkpoint: Checkpoint
    writes: TaskWrites
    receipt: Receipt
    release: bool
    end: bool
    definitions: _containers.RepeatedCompositeFieldContainer[Definition]
    def __init__(self, thread: _Optional[_Union[Thread, _Mapping]] = ..., checkpoint: _Optional[_Union[Checkpoint, _Mapping]] = ..., writes: _Optional[_Union[TaskWrites, _Mapping]] = ..., receipt: _Optional[_Union[Receipt, _Mapping]] = ..., release: bool = ..., end: bool = ..., definitions: _Optional[_Iterable[_Union[Definition, _Mapping]]] = ...) -> None: ...

class ExportRequest(_message.Message):
    __slots__ = ("thread_id",)
    THREAD_ID_FIELD_NUMBER: _ClassVar[int]
    thread_id: str
    def __init__(self, thread_id: _Optional[str] = ...) -> None: ...

class ExportResponse(_message.Message):
    __slots__ = ("parts",)
    PARTS_FIELD_NUMBER: _ClassVar[int]
    parts: _containers.RepeatedCompositeFieldContainer[ThreadPart]
    def __init__(self, parts: _Optional[_Iterable[_Union[ThreadPart, _Mapping]]] = ...) -> None: ...

class ImportRequest(_message.Message):
    __slots__ = ("request_id", "parts", "condition")
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    PARTS_FIELD_NUMBER: _ClassVar[int]
    CONDITION_FIELD_NUMBER: _ClassVar[int]
    request_id: str
    parts: _containers.RepeatedCompositeFieldContainer[ThreadPart]
    condition: Condition
    def __init__(self, request_id: _Optional[str] = ..., parts: _Optional[_Iterable[_Union[ThreadPart, _Mapping]]] = ..., condition: _Optional[_Union[Condition, _Mapping]] = ...) -> None: ...

class ImportResponse(_message.Message):
    __slots__ = ("thread",)
    THREAD_FIELD_NUMBER: _ClassVar[int]
    thread: Thread
    def __init__(self, thread: _Optional[_Union[Thread, _Mapping]] = ...) -> None: ...

class GetServerInfoRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class GetServerInfoResponse(_message.Message):
    __slots__ = ("max_checkpoint_bytes", "format", "caller", "tenant", "access", "usage")
    MAX_CHECKPOINT_BYTES_FIELD_NUMBER: _ClassVar[int]
    FORMAT_FIELD_NUMBER: _ClassVar[int]
    CALLER_FIELD_NUMBER: _ClassVar[int]
    TENANT_FIELD_NUMBER: _ClassVar[int]
    ACCESS_FIELD_NUMBER: _ClassVar[int]
    USAGE_FIELD_NUMBER: _ClassVar[int]
    max_checkpoint_bytes: int
    format: int
    caller: str
    tenant: str
    access: str
    usage: Usage
    def __init__(self, max_checkpoint_bytes: _Optional[int] = ..., format: _Optional[int] = ..., caller: _Optional[str] = ..., tenant: _Optional[str] = ..., access: _Optional[str] = ..., usage: _Optional[_Union[Usage, _Mapping]] = ...) -> None: ...

class Usage(_message.Message):
    __slots__ = ("calls", "received_bytes", "sent_bytes")
    CALLS_FIELD_NUMBER: _ClassVar[int]
    RECEIVED_BYTES_FIELD_NUMBER: _ClassVar[int]
    SENT_BYTES_FIELD_NUMBER: _ClassVar[int]
    calls: int
    received_bytes: int
    sent_bytes: int
    def __init__(self, calls: _Optional[int] = ..., received_bytes: _Optional[int] = ..., sent_bytes: _Optional[int] = ...) -> None: ...

class PipelinedCall(_message.Message):
    __slots__ = ("id", "method", "request", "traceparent")
    ID_FIELD_NUMBER: _ClassVar[int]
    METHOD_FIELD_NUMBER: _ClassVar[int]
    REQUEST_FIELD_NUMBER: _ClassVar[int]
    TRACEPARENT_FIELD_NUMBER: _ClassVar[int]
    id: int
    method: str
    request: bytes
    traceparent: str
    def __init__(self, id: _Optional[int] = ..., method: _Optional[str] = ..., request: _Optional[bytes] = ..., traceparent: _Optional[str] = ...) -> None: ...

class PipelinedAnswer(_message.Message):
    __slots__ = ("id", "response", "status")
    ID_FIELD_NUMBER: _ClassVar[int]
    RESPONSE_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    id: int
    response: bytes
    status: bytes
    def __init__(self, id: _Optional[int] = ..., response: _Optional[bytes] = ..., status: _Optional[bytes] = ...) -> None: ...

class PipelineRequest(_message.Message):
    __slots__ = ("calls",)
    CALLS_FIELD_NUMBER: _ClassVar[int]
    calls: _containers.RepeatedCompositeFieldContainer[PipelinedCall]
    def __init__(self, calls: _Optional[_Iterable[_Union[PipelinedCall, _Mapping]]] = ...) -> None: ...

class PipelineResponse(_message.Message):
    __slots__ = ("answers",)
    ANSWERS_FIELD_NUMBER: _ClassVar[int]
    answers: _containers.RepeatedCompositeFieldContainer[PipelinedAnswer]
    def __init__(self, answers: _Optional[_Iterable[_Union[PipelinedAnswer, _Mapping]]] = ...) -> None: ...
