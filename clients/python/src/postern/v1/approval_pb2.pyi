import datetime

from google.protobuf import timestamp_pb2 as _timestamp_pb2
from postern.v1 import tool_pb2 as _tool_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class ApprovalState(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    APPROVAL_STATE_UNSPECIFIED: _ClassVar[ApprovalState]
    APPROVAL_STATE_PENDING: _ClassVar[ApprovalState]
    APPROVAL_STATE_NEEDS_INFO: _ClassVar[ApprovalState]
    APPROVAL_STATE_APPROVED: _ClassVar[ApprovalState]
    APPROVAL_STATE_RUNNING: _ClassVar[ApprovalState]
    APPROVAL_STATE_DONE: _ClassVar[ApprovalState]
    APPROVAL_STATE_UNKNOWN: _ClassVar[ApprovalState]
    APPROVAL_STATE_REJECTED: _ClassVar[ApprovalState]
    APPROVAL_STATE_EXPIRED: _ClassVar[ApprovalState]
    APPROVAL_STATE_SUPERSEDED: _ClassVar[ApprovalState]

class VerdictKind(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    VERDICT_KIND_UNSPECIFIED: _ClassVar[VerdictKind]
    VERDICT_KIND_APPROVE: _ClassVar[VerdictKind]
    VERDICT_KIND_REJECT: _ClassVar[VerdictKind]
    VERDICT_KIND_NEED_INFO: _ClassVar[VerdictKind]
APPROVAL_STATE_UNSPECIFIED: ApprovalState
APPROVAL_STATE_PENDING: ApprovalState
APPROVAL_STATE_NEEDS_INFO: ApprovalState
APPROVAL_STATE_APPROVED: ApprovalState
APPROVAL_STATE_RUNNING: ApprovalState
APPROVAL_STATE_DONE: ApprovalState
APPROVAL_STATE_UNKNOWN: ApprovalState
APPROVAL_STATE_REJECTED: ApprovalState
APPROVAL_STATE_EXPIRED: ApprovalState
APPROVAL_STATE_SUPERSEDED: ApprovalState
VERDICT_KIND_UNSPECIFIED: VerdictKind
VERDICT_KIND_APPROVE: VerdictKind
VERDICT_KIND_REJECT: VerdictKind
VERDICT_KIND_NEED_INFO: VerdictKind

class Approval(_message.Message):
    __slots__ = ("id", "state", "digest", "tool", "requester", "session", "task", "intent", "call_id", "correlation_id", "arguments_json", "facts_json", "risk", "asks", "verdicts", "created", "expires", "superseded_by", "may_judge", "abridged", "awaited_tools", "headers")
    ID_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    DIGEST_FIELD_NUMBER: _ClassVar[int]
    TOOL_FIELD_NUMBER: _ClassVar[int]
    REQUESTER_FIELD_NUMBER: _ClassVar[int]
    SESSION_FIELD_NUMBER: _ClassVar[int]
    TASK_FIELD_NUMBER: _ClassVar[int]
    INTENT_FIELD_NUMBER: _ClassVar[int]
    CALL_ID_FIELD_NUMBER: _ClassVar[int]
    CORRELATION_ID_FIELD_NUMBER: _ClassVar[int]
    ARGUMENTS_JSON_FIELD_NUMBER: _ClassVar[int]
    FACTS_JSON_FIELD_NUMBER: _ClassVar[int]
    RISK_FIELD_NUMBER: _ClassVar[int]
    ASKS_FIELD_NUMBER: _ClassVar[int]
    VERDICTS_FIELD_NUMBER: _ClassVar[int]
    CREATED_FIELD_NUMBER: _ClassVar[int]
    EXPIRES_FIELD_NUMBER: _ClassVar[int]
    SUPERSEDED_BY_FIELD_NUMBER: _ClassVar[int]
    MAY_JUDGE_FIELD_NUMBER: _ClassVar[int]
    ABRIDGED_FIELD_NUMBER: _ClassVar[int]
    AWAITED_TOOLS_FIELD_NUMBER: _ClassVar[int]
    HEADERS_FIELD_NUMBER: _ClassVar[int]
    id: str
    state: ApprovalState
    digest: str
    tool: str
    requester: Party
    session: str
    task: str
    intent: str
    call_id: str
    correlation_id: str
    arguments_json: str
    facts_json: str
    risk: float
    asks: _containers.RepeatedCompositeFieldContainer[Ask]
    verdicts: _containers.RepeatedCompositeFieldContainer[Verdict]
    created: _timestamp_pb2.Timestamp
    expires: _timestamp_pb2.Timestamp
    superseded_by: str
    may_judge: bool
    abridged: bool
    awaited_tools: _containers.RepeatedScalarFieldContainer[str]
    headers: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, id: _Optional[str] = ..., state: _Optional[_Union[ApprovalState, str]] = ..., digest: _Optional[str] = ..., tool: _Optional[str] = ..., requester: _Optional[_Union[Party, _Mapping]] = ..., session: _Optional[str] = ..., task: _Optional[str] = ..., intent: _Optional[str] = ..., call_id: _Optional[str] = ..., correlation_id: _Optional[str] = ..., arguments_json: _Optional[str] = ..., facts_json: _Optional[str] = ..., risk: _Optional[float] = ..., asks: _Optional[_Iterable[_Union[Ask, _Mapping]]] = ..., verdicts: _Optional[_Iterable[_Union[Verdict, _Mapping]]] = ..., created: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., expires: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., superseded_by: _Optional[str] = ..., may_judge: _Optional[bool] = ..., abridged: _Optional[bool] = ..., awaited_tools: _Optional[_Iterable[str]] = ..., headers: _Optional[_Iterable[str]] = ...) -> None: ...

class Party(_message.Message):
    __slots__ = ("name", "subject", "user_issuer", "user_id")
    NAME_FIELD_NUMBER: _ClassVar[int]
    SUBJECT_FIELD_NUMBER: _ClassVar[int]
    USER_ISSUER_FIELD_NUMBER: _ClassVar[int]
    USER_ID_FIELD_NUMBER: _ClassVar[int]
    name: str
    subject: str
    user_issuer: str
    user_id: str
    def __init__(self, name: _Optional[str] = ..., subject: _Optional[str] = ..., user_issuer: _Optional[str] = ..., user_id: _Optional[str] = ...) -> None: ...

class Ask(_message.Message):
    __slots__ = ("rule", "message", "approvers", "quorum", "approvals", "suggestion", "remembered")
    RULE_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    APPROVERS_FIELD_NUMBER: _ClassVar[int]
    QUORUM_FIELD_NUMBER: _ClassVar[int]
    APPROVALS_FIELD_NUMBER: _ClassVar[int]
    SUGGESTION_FIELD_NUMBER: _ClassVar[int]
    REMEMBERED_FIELD_NUMBER: _ClassVar[int]
    rule: str
    message: str
    approvers: _containers.RepeatedScalarFieldContainer[str]
    quorum: int
    approvals: int
    suggestion: Suggestion
    remembered: bool
    def __init__(self, rule: _Optional[str] = ..., message: _Optional[str] = ..., approvers: _Optional[_Iterable[str]] = ..., quorum: _Optional[int] = ..., approvals: _Optional[int] = ..., suggestion: _Optional[_Union[Suggestion, _Mapping]] = ..., remembered: _Optional[bool] = ...) -> None: ...

class Suggestion(_message.Message):
    __slots__ = ("fixed_json", "free", "uses", "seconds", "paths")
    FIXED_JSON_FIELD_NUMBER: _ClassVar[int]
    FREE_FIELD_NUMBER: _ClassVar[int]
    USES_FIELD_NUMBER: _ClassVar[int]
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    PATHS_FIELD_NUMBER: _ClassVar[int]
    fixed_json: str
    free: _containers.RepeatedScalarFieldContainer[str]
    uses: int
    seconds: int
    paths: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, fixed_json: _Optional[str] = ..., free: _Optional[_Iterable[str]] = ..., uses: _Optional[int] = ..., seconds: _Optional[int] = ..., paths: _Optional[_Iterable[str]] = ...) -> None: ...

class Verdict(_message.Message):
    __slots__ = ("kind", "approver", "time", "rules", "comment", "rule_ref", "remember", "needs", "needs_tools", "answer")
    KIND_FIELD_NUMBER: _ClassVar[int]
    APPROVER_FIELD_NUMBER: _ClassVar[int]
    TIME_FIELD_NUMBER: _ClassVar[int]
    RULES_FIELD_NUMBER: _ClassVar[int]
    COMMENT_FIELD_NUMBER: _ClassVar[int]
    RULE_REF_FIELD_NUMBER: _ClassVar[int]
    REMEMBER_FIELD_NUMBER: _ClassVar[int]
    NEEDS_FIELD_NUMBER: _ClassVar[int]
    NEEDS_TOOLS_FIELD_NUMBER: _ClassVar[int]
    ANSWER_FIELD_NUMBER: _ClassVar[int]
    kind: VerdictKind
    approver: Party
    time: _timestamp_pb2.Timestamp
    rules: _containers.RepeatedScalarFieldContainer[str]
    comment: str
    rule_ref: str
    remember: bool
    needs: _containers.RepeatedScalarFieldContainer[str]
    needs_tools: _containers.RepeatedScalarFieldContainer[str]
    answer: str
    def __init__(self, kind: _Optional[_Union[VerdictKind, str]] = ..., approver: _Optional[_Union[Party, _Mapping]] = ..., time: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., rules: _Optional[_Iterable[str]] = ..., comment: _Optional[str] = ..., rule_ref: _Optional[str] = ..., remember: _Optional[bool] = ..., needs: _Optional[_Iterable[str]] = ..., needs_tools: _Optional[_Iterable[str]] = ..., answer: _Optional[str] = ...) -> None: ...

class ListApprovalsRequest(_message.Message):
    __slots__ = ("user_token", "service", "states", "page_size", "page_token")
    USER_TOKEN_FIELD_NUMBER: _ClassVar[int]
    SERVICE_FIELD_NUMBER: _ClassVar[int]
    STATES_FIELD_NUMBER: _ClassVar[int]
    PAGE_SIZE_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    user_token: str
    service: str
    states: _containers.RepeatedScalarFieldContainer[ApprovalState]
    page_size: int
    page_token: str
    def __init__(self, user_token: _Optional[str] = ..., service: _Optional[str] = ..., states: _Optional[_Iterable[_Union[ApprovalState, str]]] = ..., page_size: _Optional[int] = ..., page_token: _Optional[str] = ...) -> None: ...

class ListApprovalsResponse(_message.Message):
    __slots__ = ("approvals", "next_page_token", "problems")
    APPROVALS_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    PROBLEMS_FIELD_NUMBER: _ClassVar[int]
    approvals: _containers.RepeatedCompositeFieldContainer[Approval]
    next_page_token: str
    problems: _containers.RepeatedCompositeFieldContainer[_tool_pb2.ServiceProblem]
    def __init__(self, approvals: _Optional[_Iterable[_Union[Approval, _Mapping]]] = ..., next_page_token: _Optional[str] = ..., problems: _Optional[_Iterable[_Union[_tool_pb2.ServiceProblem, _Mapping]]] = ...) -> None: ...

class GetApprovalRequest(_message.Message):
    __slots__ = ("user_token", "id")
    USER_TOKEN_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    user_token: str
    id: str
    def __init__(self, user_token: _Optional[str] = ..., id: _Optional[str] = ...) -> None: ...

class GetApprovalResponse(_message.Message):
    __slots__ = ("approval",)
    APPROVAL_FIELD_NUMBER: _ClassVar[int]
    approval: Approval
    def __init__(self, approval: _Optional[_Union[Approval, _Mapping]] = ...) -> None: ...

class WatchApprovalsRequest(_message.Message):
    __slots__ = ("user_token", "service")
    USER_TOKEN_FIELD_NUMBER: _ClassVar[int]
    SERVICE_FIELD_NUMBER: _ClassVar[int]
    user_token: str
    service: str
    def __init__(self, user_token: _Optional[str] = ..., service: _Optional[str] = ...) -> None: ...

class WatchApprovalsResponse(_message.Message):
    __slots__ = ("approval", "watching", "problem")
    APPROVAL_FIELD_NUMBER: _ClassVar[int]
    WATCHING_FIELD_NUMBER: _ClassVar[int]
    PROBLEM_FIELD_NUMBER: _ClassVar[int]
    approval: Approval
    watching: str
    problem: _tool_pb2.ServiceProblem
    def __init__(self, approval: _Optional[_Union[Approval, _Mapping]] = ..., watching: _Optional[str] = ..., problem: _Optional[_Union[_tool_pb2.ServiceProblem, _Mapping]] = ...) -> None: ...

class JudgeRequest(_message.Message):
    __slots__ = ("user_token", "id", "kind", "digest", "comment", "rule_ref", "remember", "needs", "needs_tools")
    USER_TOKEN_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    DIGEST_FIELD_NUMBER: _ClassVar[int]
    COMMENT_FIELD_NUMBER: _ClassVar[int]
    RULE_REF_FIELD_NUMBER: _ClassVar[int]
    REMEMBER_FIELD_NUMBER: _ClassVar[int]
    NEEDS_FIELD_NUMBER: _ClassVar[int]
    NEEDS_TOOLS_FIELD_NUMBER: _ClassVar[int]
    user_token: str
    id: str
    kind: VerdictKind
    digest: str
    comment: str
    rule_ref: str
    remember: bool
    needs: _containers.RepeatedScalarFieldContainer[str]
    needs_tools: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, user_token: _Optional[str] = ..., id: _Optional[str] = ..., kind: _Optional[_Union[VerdictKind, str]] = ..., digest: _Optional[str] = ..., comment: _Optional[str] = ..., rule_ref: _Optional[str] = ..., remember: _Optional[bool] = ..., needs: _Optional[_Iterable[str]] = ..., needs_tools: _Optional[_Iterable[str]] = ...) -> None: ...

class JudgeResponse(_message.Message):
    __slots__ = ("approval",)
    APPROVAL_FIELD_NUMBER: _ClassVar[int]
    approval: Approval
    def __init__(self, approval: _Optional[_Union[Approval, _Mapping]] = ...) -> None: ...

class AnswerRequest(_message.Message):
    __slots__ = ("user_token", "id", "answer")
    USER_TOKEN_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    ANSWER_FIELD_NUMBER: _ClassVar[int]
    user_token: str
    id: str
    answer: str
    def __init__(self, user_token: _Optional[str] = ..., id: _Optional[str] = ..., answer: _Optional[str] = ...) -> None: ...

class AnswerResponse(_message.Message):
    __slots__ = ("approval",)
    APPROVAL_FIELD_NUMBER: _ClassVar[int]
    approval: Approval
    def __init__(self, approval: _Optional[_Union[Approval, _Mapping]] = ...) -> None: ...

class RememberedRule(_message.Message):
    __slots__ = ("id", "rule", "tool", "requester", "session", "task", "suggestion", "uses_left", "expires", "approval_id", "approvers", "created")
    ID_FIELD_NUMBER: _ClassVar[int]
    RULE_FIELD_NUMBER: _ClassVar[int]
    TOOL_FIELD_NUMBER: _ClassVar[int]
    REQUESTER_FIELD_NUMBER: _ClassVar[int]
    SESSION_FIELD_NUMBER: _ClassVar[int]
    TASK_FIELD_NUMBER: _ClassVar[int]
    SUGGESTION_FIELD_NUMBER: _ClassVar[int]
    USES_LEFT_FIELD_NUMBER: _ClassVar[int]
    EXPIRES_FIELD_NUMBER: _ClassVar[int]
    APPROVAL_ID_FIELD_NUMBER: _ClassVar[int]
    APPROVERS_FIELD_NUMBER: _ClassVar[int]
    CREATED_FIELD_NUMBER: _ClassVar[int]
    id: str
    rule: str
    tool: str
    requester: Party
    session: str
    task: str
    suggestion: Suggestion
    uses_left: int
    expires: _timestamp_pb2.Timestamp
    approval_id: str
    approvers: _containers.RepeatedCompositeFieldContainer[Party]
    created: _timestamp_pb2.Timestamp
    def __init__(self, id: _Optional[str] = ..., rule: _Optional[str] = ..., tool: _Optional[str] = ..., requester: _Optional[_Union[Party, _Mapping]] = ..., session: _Optional[str] = ..., task: _Optional[str] = ..., suggestion: _Optional[_Union[Suggestion, _Mapping]] = ..., uses_left: _Optional[int] = ..., expires: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., approval_id: _Optional[str] = ..., approvers: _Optional[_Iterable[_Union[Party, _Mapping]]] = ..., created: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ...) -> None: ...

class ListRememberedRulesRequest(_message.Message):
    __slots__ = ("user_token", "service", "page_token")
    USER_TOKEN_FIELD_NUMBER: _ClassVar[int]
    SERVICE_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    user_token: str
    service: str
    page_token: str
    def __init__(self, user_token: _Optional[str] = ..., service: _Optional[str] = ..., page_token: _Optional[str] = ...) -> None: ...

class ListRememberedRulesResponse(_message.Message):
    __slots__ = ("rules", "next_page_token", "problems")
    RULES_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    PROBLEMS_FIELD_NUMBER: _ClassVar[int]
    rules: _containers.RepeatedCompositeFieldContainer[RememberedRule]
    next_page_token: str
    problems: _containers.RepeatedCompositeFieldContainer[_tool_pb2.ServiceProblem]
    def __init__(self, rules: _Optional[_Iterable[_Union[RememberedRule, _Mapping]]] = ..., next_page_token: _Optional[str] = ..., problems: _Optional[_Iterable[_Union[_tool_pb2.ServiceProblem, _Mapping]]] = ...) -> None: ...

class WithdrawRememberedRuleRequest(_message.Message):
    __slots__ = ("user_token", "id")
    USER_TOKEN_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    user_token: str
    id: str
    def __init__(self, user_token: _Optional[str] = ..., id: _Optional[str] = ...) -> None: ...

class WithdrawRememberedRuleResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...
