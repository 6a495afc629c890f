from enum import Enum
from typing import Any

version: str

class Bytes:
    count: int
    @staticmethod
    def parse(text: str, /) -> Bytes: ...

class KvType(Enum):
    F16 = 0
    F32 = 1
    Q8_0 = 2

class KvTypes:
    keys: KvType
    values: KvType

class OpenOptions:
    chat_template: str | None

class Options:
    context: int | None
    parallel: int

class ErrorKind(Enum):
    FAILED = 0
    BAD_USAGE = 1
    DOES_NOT_FIT = 2
    BAD_MODEL = 3
    BUSY = 4
    CANCELLED = 5

class Error:
    kind: ErrorKind
    message: str

class PlanItem:
    name: str
    bytes: Bytes

class Plan:
    refusal: Error | None
    warnings: list[str]
    options: Options
    items: list[PlanItem]
    gpu_items: list[PlanItem]
    planned: Bytes
    limit: Bytes
    min_memory: Bytes
    dense_memory: Bytes
    resident_memory: Bytes
    max_context: int

class Planned:
    name: str
    family: str
    vocabulary_size: int
    embedding_size: int
    sampling: Sampling
    reason_sampling: Sampling
    plan: Plan
    read_per_token: Bytes

# Of the structs that filled() sets, only the members that are also used by name are listed.
class Sampling: ...
class Tool: ...
class Message: ...
class ReasonSettings: ...

class ReplySettings:
    sampling: Sampling

class Role(Enum):
    SYSTEM = 0
    USER = 1
    ASSISTANT = 2
    TOOL = 3

class ToolChoice(Enum):
    AUTO = 0
    NONE = 1
    REQUIRED = 2
    NAMED = 3

class ToolCall:
    id: str
    name: str
    arguments: str

class ChatMessage:
    role: Role
    content: str
    reasoning: str
    calls: list[ToolCall]

class Conversation:
    tools: list[Tool]
    tool_choice: ToolChoice

class Finish(Enum):
    END_OF_TURN = 0
    STOP_STRING = 1
    LENGTH = 2
    CANCELLED = 3

class EventKind(Enum):
    REASONING = 0
    ANSWER = 1
    CALL_START = 2
    ARGUMENTS = 3
    CALL_END = 4

class ReplyEvent:
    kind: EventKind
    text: str

class Reply:
    tokens: list[int]
    logprobs: list[float]
    finish: Finish
    prompt_tokens: int
    cached_tokens: int
    prefill_seconds: float
    decode_seconds: float

class ChatReply:
    message: ChatMessage
    reply: Reply

class Trace:
    answer: str | None

class TraceText:
    reasoning: str
    reply: str

class ReasonResult:
    answer: str
    votes: int
    rounds: list[list[Trace]]
    tokens: int

class Reasoned:
    result: ReasonResult
    texts: list[list[TraceText]]

class Floats:
    def to_bytes(self) -> bytearray: ...

class News:
    events: list[ReplyEvent]
    warnings: list[str]
    error: Error | None
    value: Any
    ended: bool

class Task:
    prompt_tokens: int
    downloaded: int
    to_download: int
    def fileno(self) -> int: ...
    def take(self) -> News: ...
    def cancel(self) -> None: ...

class Worker:
    def plan(self, name: str, opening: OpenOptions, options: Options, /) -> Task: ...
    def load(self) -> Task: ...
    def close(self) -> Task: ...
    def generate(self, chat: Conversation, prompt: str | list[int] | None, settings: ReplySettings, /) -> Task: ...
    def embed(self, texts: list[str], truncates: bool, /) -> Task: ...
    def reason(self, messages: list[Message], settings: ReasonSettings, fits: bool, reply: ReplySettings, /) -> Task: ...
    def tokenize(self, text: str, as_prompt: bool, /) -> Task: ...
    def detokenize(self, tokens: list[int], /) -> Task: ...
    def feed(self, number: int, tokens: list[int], wants_all: bool, /) -> Task: ...
    def fork(self, number: int, copy: int, /) -> Task: ...
    def length(self, number: int, /) -> Task: ...
    def truncate(self, number: int, count: int, /) -> Task: ...
    def save(self, number: int, path: str, /) -> Task: ...
    def restore(self, number: int, path: str, /) -> Task: ...
    def drop(self, number: int, /) -> None: ...
