import os
import re
import sys

import pytest
from jupyter_client.manager import start_new_kernel


class Kernel:
    """A real kernel, spoken to as a notebook does."""

    def __init__(self, manager, client):
        self.manager, self.client = manager, client
        self.heard = []

    def restart(self):
        self.manager.restart_kernel(now=True)
        self.client.wait_for_ready(timeout=60)
        assert self.run("%load_ext flownb").status == "ok"

    def answering(self, code, *answers):
        """Run it as for a user who is there. Its outputs have the ``questions`` that it asked."""
        request, questions = self.start(code, allow_stdin=True), []
        for answer in answers:
            questions.append(self.client.get_stdin_msg(timeout=60)["content"]["prompt"])
            self.client.input(answer)
        outputs = self.finish(request)
        outputs.questions = questions
        return outputs

    def start(self, code, cell=None, allow_stdin=False):
        content = {
            "code": code,
            "silent": False,
            "stop_on_error": False,
            "allow_stdin": allow_stdin,
        }
        request = self.client.session.msg(
            "execute_request", content, metadata={"cellId": cell} if cell else {}
        )
        self.client.shell_channel.send(request)
        return request["header"]["msg_id"]

    def wait_for(self, is_it):
        while not is_it(message := self._hear()):
            pass
        return message

    def wait_for_text(self, pattern):
        """In any message of this test, whether it has come yet or not."""

        def has_it(message):
            return re.search(pattern, str(message["content"]))

        if not any(map(has_it, self.heard)):
            self.wait_for(has_it)

    def _hear(self):
        self.heard.append(self.client.get_iopub_msg(timeout=60))
        return self.heard[-1]

    def finish(self, request):
        self.wait_for(
            lambda message: (
                message["parent_header"].get("msg_id") == request
                and message["content"].get("execution_state") == "idle"
            )
        )
        while (reply := self.client.get_shell_msg(timeout=60))["parent_header"][
            "msg_id"
        ] != request:
            pass
        return Outputs(self, request, reply["content"]["status"])

    def run(self, code, cell=None):
        return self.finish(self.start(code, cell))

    def value(self, expression):
        outputs = self.run(f"print(repr(({expression})))")
        assert outputs.status == "ok", outputs.error
        return eval(outputs.printed)

    def complete(self, code):
        """What the cell would hold after each completion."""
        reply = self.client.complete(code, reply=True, timeout=60)["content"]
        return [code[: reply["cursor_start"]] + match for match in reply["matches"]]


class Outputs:
    def __init__(self, kernel, request, status):
        self._kernel, self._request, self.status = kernel, request, status

    def of(self, *kinds):
        return [
            message["content"]
            for message in self._kernel.heard
            if message["parent_header"].get("msg_id") == self._request
            and message["msg_type"] in kinds
        ]

    @property
    def printed(self):
        return "".join(content["text"] for content in self.of("stream"))

    @property
    def error(self):
        lines = [line for content in self.of("error") for line in content["traceback"]]
        return re.sub(r"\x1b\[[\d;]*m", "", "\n".join(lines))

    @property
    def tables(self):
        return self.of("display_data")[-1]["data"]


@pytest.fixture(scope="module")
def started_kernel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kernel")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FLOWNB_HOME", str(folder / "flownb"))
        patch.setenv("IPYTHONDIR", str(folder / "ipython"))
        patch.setenv("JUPYTER_PATH", f"{sys.prefix}/share/jupyter")
        manager, client = start_new_kernel(cwd=str(folder), env=dict(os.environ))
    kernel = Kernel(manager, client)
    assert kernel.run("%load_ext flownb").status == "ok"
    yield kernel
    client.stop_channels()
    manager.shutdown_kernel(now=True)


@pytest.fixture
def kernel(started_kernel):
    started_kernel.run("get_ipython().run_line_magic('reset_selective', '-f ^job')")
    started_kernel.heard.clear()
    return started_kernel
