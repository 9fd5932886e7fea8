"""An OpenAI-compatible server on loopback, whose behaviour each test sets."""

import asyncio
import threading

from aiohttp import web

from tests.fakes import ticket_routing


def build_completion(text, finish="stop", usage=(40, 4), **message):
    choice = {"message": {"role": "assistant", "content": text, **message}, "finish_reason": finish}
    counts = {"usage": {"prompt_tokens": usage[0], "completion_tokens": usage[1]}} if usage else {}
    return web.json_response({"choices": [choice], **counts})


def build_error_response(status, message="", code=None, **headers):
    body = {"error": {"message": message, "code": code}}
    return web.json_response(body, status=status, headers=headers)


DROP = object()


class ScriptedServer:
    """`intercept(body)` may return a response, or DROP; otherwise `model(messages)` answers."""

    def __init__(self, tls=None, path="/v1/chat/completions"):
        self.model, self.intercept, self.delay = (
            ticket_routing.generate_role_response,
            lambda body: None,
            lambda: 0,
        )
        self.requests, self.answered, self.headers = [], [], []
        self.in_flight_count = self.max_in_flight_count = 0
        self._loop = asyncio.new_event_loop()
        app = web.Application(client_max_size=2**26)
        app.router.add_post(path, self._handle_completion)
        app.router.add_post("/{other:.*}", self._handle_other_path)
        self._runner = web.AppRunner(app, shutdown_timeout=0.01, handler_cancellation=True)
        self._loop.run_until_complete(self._runner.setup())
        self._loop.run_until_complete(
            web.TCPSite(self._runner, "127.0.0.1", 0, ssl_context=tls).start()
        )
        self.url = f"http{'s' * bool(tls)}://127.0.0.1:{self._runner.addresses[0][1]}/v1"
        self.options = {"student": "openai/gpt-4.1-mini", "base_url": self.url}
        self.flags = ["--student", "openai/gpt-4.1-mini", "--base-url", self.url]
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    @property
    def student_requests(self):
        return [body for body in self.requests if not body.get("temperature")]

    def close(self):
        asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)

    def generate_response(self, body):
        return build_completion(self.model(body["messages"]))

    def generate_other_path_response(self):
        """Returns the response for any other path."""
        return build_error_response(404, "There is no such path.")

    async def _handle_other_path(self, request):
        return self.generate_other_path_response()

    async def _handle_completion(self, request):
        body = await request.json()
        self.requests.append(body)
        self.headers.append(dict(request.headers))
        self.in_flight_count += 1
        self.max_in_flight_count = max(self.max_in_flight_count, self.in_flight_count)
        try:
            await asyncio.sleep(self.delay())
            response = self.intercept(body)
        finally:
            self.in_flight_count -= 1
        if response is DROP:
            request.transport.abort()
            return web.Response()
        if response is not None:
            return response
        self.answered.append(body)
        return self.generate_response(body)
