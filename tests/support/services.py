"""The stand-in for each wire format."""

from tests.support.anthropic_server import AnthropicServer
from tests.support.gemini_server import GeminiServer
from tests.support.openai_server import ChatServer
from tests.support.responses_server import ResponsesServer

STAND_INS = {
    "gemini": GeminiServer,
    "chat": ChatServer,
    "responses": ResponsesServer,
    "anthropic": AnthropicServer,
}
