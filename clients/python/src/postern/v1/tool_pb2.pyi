import datetime

from google.protobuf import duration_pb2 as _duration_pb2
from google.protobuf import timestamp_pb2 as _timestamp_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class CallOptions(_message.Message):
    __slots__ = ("user_token", "session", "intent", "confidence", "task", "idempotency_key", "correlation_id", "wait", "read_only", "dont_ask")
    USER_TOKEN_FIELD_NUMBER: _ClassVar[int]
    SESSION_FIELD_NUMBER: _ClassVar[int]
    INTENT_FIELD_NUMBER: _ClassVar[int]
    CONFIDENCE_FIELD_NUMBER: _ClassVar[int]
    TASK_FIELD_NUMBER: _ClassVar[int]
    IDEMPOTENCY_KEY_FIELD_NUMBER: _ClassVar[int]
    CORRELATION_ID_FIELD_NUMBER: _ClassVar[int]
    WAIT_FIELD_NUMBER: _ClassVar[int]
    READ_ONLY_FIELD_NUMBER: _ClassVar[int]
    DONT_ASK_FIELD_NUMBER: _ClassVar[int]
    user_token: str
    session: str
    intent: str
    confidence: float
    task: str
    idempotency_key: str
    correlation_id: str
    wait: _duration_pb2.Duration
    read_only: bool
    dont_ask: bool
    def __init__(self, user_token: _Optional[str] = ..., session: _Optional[str] = ..., intent: _Optional[str] = ..., confidence: _Optional[float] = ..., task: _Optional[str] = ..., idempotency_key: _Optional[str] = ..., correlation_id: _Optional[str] = ..., wait: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., read_only: _Optional[bool] = ..., dont_ask: _Optional[bool] = ...) -> None: ...

class Tool(_message.Message):
    __slots__ = ("name", "description", "input_schema_json", "output_schema_json", "extra_json", "read_only", "pin", "grpc")
    NAME_FIELD_NUMBER: _ClassVar[int]
    DESCRIPTION_FIELD_NUMBER: _ClassVar[int]
    INPUT_SCHEMA_JSON_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_SCHEMA_JSON_FIELD_NUMBER: _ClassVar[int]
    EXTRA_JSON_FIELD_NUMBER: _ClassVar[int]
    READ_ONLY_FIELD_NUMBER: _ClassVar[int]
    PIN_FIELD_NUMBER: _ClassVar[int]
    GRPC_FIELD_NUMBER: _ClassVar[int]
    name: str
    description: str
    input_schema_json: str
    output_schema_json: str
    extra_json: str
    read_only: bool
    pin: str
    grpc: GrpcMethod
    def __init__(self, name: _Optional[str] = ..., description: _Optional[str] = ..., input_schema_json: _Optional[str] = ..., output_schema_json: _Optional[str] = ..., extra_json: _Optional[str] = ..., read_only: _Optional[bool] = ..., pin: _Optional[str] = ..., grpc: _Optional[_Union[GrpcMethod, _Mapping]] = ...) -> None: ...

class GrpcMethod(_message.Message):
    __slots__ = ("client_streams", "server_streams", "descriptors")
    CLIENT_STREAMS_FIELD_NUMBER: _ClassVar[int]
    SERVER_STREAMS_FIELD_NUMBER: _ClassVar[int]
    DESCRIPTORS_FIELD_NUMBER: _ClassVar[int]
    client_streams: bool
    server_streams: bool
    descriptors: bytes
    def __init__(self, client_streams: _Optional[bool] = ..., server_streams: _Optional[bool] = ..., descriptors: _Optional[bytes] = ...) -> None: ...

class ListToolsRequest(_message.Message):
    __slots__ = ("service", "options")
    SERVICE_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    service: str
    options: CallOptions
    def __init__(self, service: _Optional[str] = ..., options: _Optional[_Union[CallOptions, _Mapping]] = ...) -> None: ...

class ListToolsResponse(_message.Message):
    __slots__ = ("tools", "problems", "reports_progress")
    TOOLS_FIELD_NUMBER: _ClassVar[int]
    PROBLEMS_FIELD_NUMBER: _ClassVar[int]
    REPORTS_PROGRESS_FIELD_NUMBER: _ClassVar[int]
    tools: _containers.RepeatedCompositeFieldContainer[Tool]
    problems: _containers.RepeatedCompositeFieldContainer[ServiceProblem]
    reports_progress: bool
    def __init__(self, tools: _Optional[_Iterable[_Union[Tool, _Mapping]]] = ..., problems: _Optional[_Iterable[_Union[ServiceProblem, _Mapping]]] = ..., reports_progress: _Optional[bool] = ...) -> None: ...

class ServiceProblem(_message.Message):
    __slots__ = ("service", "reason", "message")
    SERVICE_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    service: str
    reason: str
    message: str
    def __init__(self, service: _Optional[str] = ..., reason: _Optional[str] = ..., message: _Optional[str] = ...) -> None: ...

class CallToolRequest(_message.Message):
    __slots__ = ("tool", "arguments_json", "options", "verified")
    TOOL_FIELD_NUMBER: _ClassVar[int]
    ARGUMENTS_JSON_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    VERIFIED_FIELD_NUMBER: _ClassVar[int]
    tool: str
    arguments_json: str
    options: CallOptions
    verified: Verified
    def __init__(self, tool: _Optional[str] = ..., arguments_json: _Optional[str] = ..., options: _Optional[_Union[CallOptions, _Mapping]] = ..., verified: _Optional[_Union[Verified, _Mapping]] = ...) -> None: ...

class Verified(_message.Message):
    __slots__ = ("caller", "subject", "user_issuer", "user_id", "scope")
    CALLER_FIELD_NUMBER: _ClassVar[int]
    SUBJECT_FIELD_NUMBER: _ClassVar[int]
    USER_ISSUER_FIELD_NUMBER: _ClassVar[int]
    USER_ID_FIELD_NUMBER: _ClassVar[int]
    SCOPE_FIELD_NUMBER: _ClassVar[int]
    caller: str
    subject: str
    user_issuer: str
    user_id: str
    scope: _containers.RepeatedCompositeFieldContainer[Dimension]
    def __init__(self, caller: _Optional[str] = ..., subject: _Optional[str] = ..., user_issuer: _Optional[str] = ..., user_id: _Optional[str] = ..., scope: _Optional[_Iterable[_Union[Dimension, _Mapping]]] = ...) -> None: ...

class Dimension(_message.Message):
    __slots__ = ("name", "values")
    NAME_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    name: str
    values: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, name: _Optional[str] = ..., values: _Optional[_Iterable[str]] = ...) -> None: ...

class CallToolResponse(_message.Message):
    __slots__ = ("result_json", "content_json", "is_error", "receipt", "degraded")
    RESULT_JSON_FIELD_NUMBER: _ClassVar[int]
    CONTENT_JSON_FIELD_NUMBER: _ClassVar[int]
    IS_ERROR_FIELD_NUMBER: _ClassVar[int]
    RECEIPT_FIELD_NUMBER: _ClassVar[int]
    DEGRADED_FIELD_NUMBER: _ClassVar[int]
    result_json: str
    content_json: _containers.RepeatedScalarFieldContainer[str]
    is_error: bool
    receipt: Receipt
    degraded: bool
    def __init__(self, result_json: _Optional[str] = ..., content_json: _Optional[_Iterable[str]] = ..., is_error: _Optional[bool] = ..., receipt: _Optional[_Union[Receipt, _Mapping]] = ..., degraded: _Optional[bool] = ...) -> None: ...

class Receipt(_message.Message):
    __slots__ = ("service", "log", "sequence", "hash")
    SERVICE_FIELD_NUMBER: _ClassVar[int]
    LOG_FIELD_NUMBER: _ClassVar[int]
    SEQUENCE_FIELD_NUMBER: _ClassVar[int]
    HASH_FIELD_NUMBER: _ClassVar[int]
    service: str
    log: str
    sequence: int
    hash: str
    def __init__(self, service: _Optional[str] = ..., log: _Optional[str] = ..., sequence: _Optional[int] = ..., hash: _Optional[str] = ...) -> None: ...

class StreamCallRequest(_message.Message):
    __slots__ = ("call",)
    CALL_FIELD_NUMBER: _ClassVar[int]
    call: CallToolRequest
    def __init__(self, call: _Optional[_Union[CallToolRequest, _Mapping]] = ...) -> None: ...

class StreamCallResponse(_message.Message):
    __slots__ = ("progress", "result")
    PROGRESS_FIELD_NUMBER: _ClassVar[int]
    RESULT_FIELD_NUMBER: _ClassVar[int]
    progress: Progress
    result: CallToolResponse
    def __init__(self, progress: _Optional[_Union[Progress, _Mapping]] = ..., result: _Optional[_Union[CallToolResponse, _Mapping]] = ...) -> None: ...

class Progress(_message.Message):
    __slots__ = ("done", "total", "message")
    DONE_FIELD_NUMBER: _ClassVar[int]
    TOTAL_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    done: float
    total: float
    message: str
    def __init__(self, done: _Optional[float] = ..., total: _Optional[float] = ..., message: _Optional[str] = ...) -> None: ...

class ResumeCallRequest(_message.Message):
    __slots__ = ("approval_id", "options")
    APPROVAL_ID_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    approval_id: str
    options: CallOptions
    def __init__(self, approval_id: _Optional[str] = ..., options: _Optional[_Union[CallOptions, _Mapping]] = ...) -> None: ...

class ResumeCallResponse(_message.Message):
    __slots__ = ("result",)
    RESULT_FIELD_NUMBER: _ClassVar[int]
    result: CallToolResponse
    def __init__(self, result: _Optional[_Union[CallToolResponse, _Mapping]] = ...) -> None: ...

class DiscoverRequest(_message.Message):
    __slots__ = ("service", "announcement", "agent_card_json")
    SERVICE_FIELD_NUMBER: _ClassVar[int]
    ANNOUNCEMENT_FIELD_NUMBER: _ClassVar[int]
    AGENT_CARD_JSON_FIELD_NUMBER: _ClassVar[int]
    service: str
    announcement: Announcement
    agent_card_json: str
    def __init__(self, service: _Optional[str] = ..., announcement: _Optional[_Union[Announcement, _Mapping]] = ..., agent_card_json: _Optional[str] = ...) -> None: ...

class Announcement(_message.Message):
    __slots__ = ("name", "endpoint", "tools")
    NAME_FIELD_NUMBER: _ClassVar[int]
    ENDPOINT_FIELD_NUMBER: _ClassVar[int]
    TOOLS_FIELD_NUMBER: _ClassVar[int]
    name: str
    endpoint: str
    tools: _containers.RepeatedCompositeFieldContainer[Tool]
    def __init__(self, name: _Optional[str] = ..., endpoint: _Optional[str] = ..., tools: _Optional[_Iterable[_Union[Tool, _Mapping]]] = ...) -> None: ...

class DiscoverResponse(_message.Message):
    __slots__ = ("services",)
    SERVICES_FIELD_NUMBER: _ClassVar[int]
    services: _containers.RepeatedCompositeFieldContainer[ServiceReport]
    def __init__(self, services: _Optional[_Iterable[_Union[ServiceReport, _Mapping]]] = ...) -> None: ...

class ServiceReport(_message.Message):
    __slots__ = ("service", "claims", "identity", "granted", "track_record", "problem", "card_signer")
    SERVICE_FIELD_NUMBER: _ClassVar[int]
    CLAIMS_FIELD_NUMBER: _ClassVar[int]
    IDENTITY_FIELD_NUMBER: _ClassVar[int]
    GRANTED_FIELD_NUMBER: _ClassVar[int]
    TRACK_RECORD_FIELD_NUMBER: _ClassVar[int]
    PROBLEM_FIELD_NUMBER: _ClassVar[int]
    CARD_SIGNER_FIELD_NUMBER: _ClassVar[int]
    service: str
    claims: Announcement
    identity: Identity
    granted: _containers.RepeatedScalarFieldContainer[str]
    track_record: TrackRecord
    problem: ServiceProblem
    card_signer: Identity
    def __init__(self, service: _Optional[str] = ..., claims: _Optional[_Union[Announcement, _Mapping]] = ..., identity: _Optional[_Union[Identity, _Mapping]] = ..., granted: _Optional[_Iterable[str]] = ..., track_record: _Optional[_Union[TrackRecord, _Mapping]] = ..., problem: _Optional[_Union[ServiceProblem, _Mapping]] = ..., card_signer: _Optional[_Union[Identity, _Mapping]] = ...) -> None: ...

class Identity(_message.Message):
    __slots__ = ("subject", "key_hash", "expires")
    SUBJECT_FIELD_NUMBER: _ClassVar[int]
    KEY_HASH_FIELD_NUMBER: _ClassVar[int]
    EXPIRES_FIELD_NUMBER: _ClassVar[int]
    subject: str
    key_hash: str
    expires: _timestamp_pb2.Timestamp
    def __init__(self, subject: _Optional[str] = ..., key_hash: _Optional[str] = ..., expires: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ...) -> None: ...

class TrackRecord(_message.Message):
    __slots__ = ("succeeded", "failed", "denied", "results_refused", "distrusted")
    SUCCEEDED_FIELD_NUMBER: _ClassVar[int]
    FAILED_FIELD_NUMBER: _ClassVar[int]
    DENIED_FIELD_NUMBER: _ClassVar[int]
    RESULTS_REFUSED_FIELD_NUMBER: _ClassVar[int]
    DISTRUSTED_FIELD_NUMBER: _ClassVar[int]
    succeeded: int
    failed: int
    denied: int
    results_refused: int
    distrusted: int
    def __init__(self, succeeded: _Optional[int] = ..., failed: _Optional[int] = ..., denied: _Optional[int] = ..., results_refused: _Optional[int] = ..., distrusted: _Optional[int] = ...) -> None: ...
