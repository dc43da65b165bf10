import datetime

from google.protobuf import duration_pb2 as _duration_pb2
from google.protobuf import timestamp_pb2 as _timestamp_pb2
from postern.v1 import approval_pb2 as _approval_pb2
from postern.v1 import tool_pb2 as _tool_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class ContractState(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    CONTRACT_STATE_UNSPECIFIED: _ClassVar[ContractState]
    CONTRACT_STATE_PREPARED: _ClassVar[ContractState]
    CONTRACT_STATE_OPEN: _ClassVar[ContractState]
    CONTRACT_STATE_CLOSED: _ClassVar[ContractState]
    CONTRACT_STATE_REVOKED: _ClassVar[ContractState]
    CONTRACT_STATE_FAILED: _ClassVar[ContractState]
    CONTRACT_STATE_EXPIRED: _ClassVar[ContractState]
CONTRACT_STATE_UNSPECIFIED: ContractState
CONTRACT_STATE_PREPARED: ContractState
CONTRACT_STATE_OPEN: ContractState
CONTRACT_STATE_CLOSED: ContractState
CONTRACT_STATE_REVOKED: ContractState
CONTRACT_STATE_FAILED: ContractState
CONTRACT_STATE_EXPIRED: ContractState

class Terms(_message.Message):
    __slots__ = ("task", "goal", "holder", "tools", "forbidden", "scope", "read_scope", "deliverable", "requires", "ttl", "max_calls", "max_failures", "correlation_id", "parent")
    TASK_FIELD_NUMBER: _ClassVar[int]
    GOAL_FIELD_NUMBER: _ClassVar[int]
    HOLDER_FIELD_NUMBER: _ClassVar[int]
    TOOLS_FIELD_NUMBER: _ClassVar[int]
    FORBIDDEN_FIELD_NUMBER: _ClassVar[int]
    SCOPE_FIELD_NUMBER: _ClassVar[int]
    READ_SCOPE_FIELD_NUMBER: _ClassVar[int]
    DELIVERABLE_FIELD_NUMBER: _ClassVar[int]
    REQUIRES_FIELD_NUMBER: _ClassVar[int]
    TTL_FIELD_NUMBER: _ClassVar[int]
    MAX_CALLS_FIELD_NUMBER: _ClassVar[int]
    MAX_FAILURES_FIELD_NUMBER: _ClassVar[int]
    CORRELATION_ID_FIELD_NUMBER: _ClassVar[int]
    PARENT_FIELD_NUMBER: _ClassVar[int]
    task: str
    goal: str
    holder: str
    tools: _containers.RepeatedScalarFieldContainer[str]
    forbidden: _containers.RepeatedScalarFieldContainer[str]
    scope: _containers.RepeatedCompositeFieldContainer[_tool_pb2.Dimension]
    read_scope: _containers.RepeatedCompositeFieldContainer[_tool_pb2.Dimension]
    deliverable: str
    requires: _containers.RepeatedScalarFieldContainer[str]
    ttl: _duration_pb2.Duration
    max_calls: int
    max_failures: int
    correlation_id: str
    parent: str
    def __init__(self, task: _Optional[str] = ..., goal: _Optional[str] = ..., holder: _Optional[str] = ..., tools: _Optional[_Iterable[str]] = ..., forbidden: _Optional[_Iterable[str]] = ..., scope: _Optional[_Iterable[_Union[_tool_pb2.Dimension, _Mapping]]] = ..., read_scope: _Optional[_Iterable[_Union[_tool_pb2.Dimension, _Mapping]]] = ..., deliverable: _Optional[str] = ..., requires: _Optional[_Iterable[str]] = ..., ttl: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., max_calls: _Optional[int] = ..., max_failures: _Optional[int] = ..., correlation_id: _Optional[str] = ..., parent: _Optional[str] = ...) -> None: ...

class Contract(_message.Message):
    __slots__ = ("id", "service", "services", "parent_id", "terms", "issuer", "state", "reason", "created", "expires", "ended", "calls", "failures", "last_failure", "unmet", "delivered", "may_revoke")
    ID_FIELD_NUMBER: _ClassVar[int]
    SERVICE_FIELD_NUMBER: _ClassVar[int]
    SERVICES_FIELD_NUMBER: _ClassVar[int]
    PARENT_ID_FIELD_NUMBER: _ClassVar[int]
    TERMS_FIELD_NUMBER: _ClassVar[int]
    ISSUER_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    CREATED_FIELD_NUMBER: _ClassVar[int]
    EXPIRES_FIELD_NUMBER: _ClassVar[int]
    ENDED_FIELD_NUMBER: _ClassVar[int]
    CALLS_FIELD_NUMBER: _ClassVar[int]
    FAILURES_FIELD_NUMBER: _ClassVar[int]
    LAST_FAILURE_FIELD_NUMBER: _ClassVar[int]
    UNMET_FIELD_NUMBER: _ClassVar[int]
    DELIVERED_FIELD_NUMBER: _ClassVar[int]
    MAY_REVOKE_FIELD_NUMBER: _ClassVar[int]
    id: str
    service: str
    services: _containers.RepeatedScalarFieldContainer[str]
    parent_id: str
    terms: Terms
    issuer: _approval_pb2.Party
    state: ContractState
    reason: str
    created: _timestamp_pb2.Timestamp
    expires: _timestamp_pb2.Timestamp
    ended: _timestamp_pb2.Timestamp
    calls: int
    failures: int
    last_failure: str
    unmet: _containers.RepeatedScalarFieldContainer[str]
    delivered: _timestamp_pb2.Timestamp
    may_revoke: bool
    def __init__(self, id: _Optional[str] = ..., service: _Optional[str] = ..., services: _Optional[_Iterable[str]] = ..., parent_id: _Optional[str] = ..., terms: _Optional[_Union[Terms, _Mapping]] = ..., issuer: _Optional[_Union[_approval_pb2.Party, _Mapping]] = ..., state: _Optional[_Union[ContractState, str]] = ..., reason: _Optional[str] = ..., created: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., expires: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., ended: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., calls: _Optional[int] = ..., failures: _Optional[int] = ..., last_failure: _Optional[str] = ..., unmet: _Optional[_Iterable[str]] = ..., delivered: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., may_revoke: _Optional[bool] = ...) -> None: ...

class CreateContractRequest(_message.Message):
    __slots__ = ("terms", "user_token", "prepare_id")
    TERMS_FIELD_NUMBER: _ClassVar[int]
    USER_TOKEN_FIELD_NUMBER: _ClassVar[int]
    PREPARE_ID_FIELD_NUMBER: _ClassVar[int]
    terms: Terms
    user_token: str
    prepare_id: str
    def __init__(self, terms: _Optional[_Union[Terms, _Mapping]] = ..., user_token: _Optional[str] = ..., prepare_id: _Optional[str] = ...) -> None: ...

class CreateContractResponse(_message.Message):
    __slots__ = ("contracts",)
    CONTRACTS_FIELD_NUMBER: _ClassVar[int]
    contracts: _containers.RepeatedCompositeFieldContainer[Contract]
    def __init__(self, contracts: _Optional[_Iterable[_Union[Contract, _Mapping]]] = ...) -> None: ...

class ActivateContractRequest(_message.Message):
    __slots__ = ("id", "user_token")
    ID_FIELD_NUMBER: _ClassVar[int]
    USER_TOKEN_FIELD_NUMBER: _ClassVar[int]
    id: str
    user_token: str
    def __init__(self, id: _Optional[str] = ..., user_token: _Optional[str] = ...) -> None: ...

class ActivateContractResponse(_message.Message):
    __slots__ = ("contract",)
    CONTRACT_FIELD_NUMBER: _ClassVar[int]
    contract: Contract
    def __init__(self, contract: _Optional[_Union[Contract, _Mapping]] = ...) -> None: ...

class ListContractsRequest(_message.Message):
    __slots__ = ("service", "task", "ended", "page_size", "page_token", "user_token")
    SERVICE_FIELD_NUMBER: _ClassVar[int]
    TASK_FIELD_NUMBER: _ClassVar[int]
    ENDED_FIELD_NUMBER: _ClassVar[int]
    PAGE_SIZE_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    USER_TOKEN_FIELD_NUMBER: _ClassVar[int]
    service: str
    task: str
    ended: bool
    page_size: int
    page_token: str
    user_token: str
    def __init__(self, service: _Optional[str] = ..., task: _Optional[str] = ..., ended: _Optional[bool] = ..., page_size: _Optional[int] = ..., page_token: _Optional[str] = ..., user_token: _Optional[str] = ...) -> None: ...

class ListContractsResponse(_message.Message):
    __slots__ = ("contracts", "next_page_token", "problems")
    CONTRACTS_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    PROBLEMS_FIELD_NUMBER: _ClassVar[int]
    contracts: _containers.RepeatedCompositeFieldContainer[Contract]
    next_page_token: str
    problems: _containers.RepeatedCompositeFieldContainer[_tool_pb2.ServiceProblem]
    def __init__(self, contracts: _Optional[_Iterable[_Union[Contract, _Mapping]]] = ..., next_page_token: _Optional[str] = ..., problems: _Optional[_Iterable[_Union[_tool_pb2.ServiceProblem, _Mapping]]] = ...) -> None: ...

class EndContractRequest(_message.Message):
    __slots__ = ("task", "holder", "id", "close", "reason", "user_token", "deferral")
    TASK_FIELD_NUMBER: _ClassVar[int]
    HOLDER_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    CLOSE_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    USER_TOKEN_FIELD_NUMBER: _ClassVar[int]
    DEFERRAL_FIELD_NUMBER: _ClassVar[int]
    task: str
    holder: str
    id: str
    close: bool
    reason: str
    user_token: str
    deferral: Deferral
    def __init__(self, task: _Optional[str] = ..., holder: _Optional[str] = ..., id: _Optional[str] = ..., close: _Optional[bool] = ..., reason: _Optional[str] = ..., user_token: _Optional[str] = ..., deferral: _Optional[_Union[Deferral, _Mapping]] = ...) -> None: ...

class Deferral(_message.Message):
    __slots__ = ("age", "user_issuer", "user_id")
    AGE_FIELD_NUMBER: _ClassVar[int]
    USER_ISSUER_FIELD_NUMBER: _ClassVar[int]
    USER_ID_FIELD_NUMBER: _ClassVar[int]
    age: _duration_pb2.Duration
    user_issuer: str
    user_id: str
    def __init__(self, age: _Optional[_Union[datetime.timedelta, _duration_pb2.Duration, _Mapping]] = ..., user_issuer: _Optional[str] = ..., user_id: _Optional[str] = ...) -> None: ...

class EndContractResponse(_message.Message):
    __slots__ = ("contracts", "problems", "retrying")
    CONTRACTS_FIELD_NUMBER: _ClassVar[int]
    PROBLEMS_FIELD_NUMBER: _ClassVar[int]
    RETRYING_FIELD_NUMBER: _ClassVar[int]
    contracts: _containers.RepeatedCompositeFieldContainer[Contract]
    problems: _containers.RepeatedCompositeFieldContainer[_tool_pb2.ServiceProblem]
    retrying: bool
    def __init__(self, contracts: _Optional[_Iterable[_Union[Contract, _Mapping]]] = ..., problems: _Optional[_Iterable[_Union[_tool_pb2.ServiceProblem, _Mapping]]] = ..., retrying: _Optional[bool] = ...) -> None: ...
