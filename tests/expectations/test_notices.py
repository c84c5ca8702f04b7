"""The notices of GX's own actions carry our reasons, as plain text."""

import email
import html
import json
import shlex
import socketserver
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler

import great_expectations.expectations as gxe
import pytest
from great_expectations.checkpoint import (
    EmailAction,
    MicrosoftTeamsNotificationAction,
    SlackNotificationAction,
)
from great_expectations.render.renderer.opsgenie_renderer import OpsgenieRenderer
from typer.testing import CliRunner

import dc_dask
import dc_expectations as dce
from dc_dask.cli.app import app
from tests.expectations.support import checkpoint_of, only_result, sales

MARKUP = "<!channel> [a](b) <b>&"


class Webhook(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.send_response(200)
        self.end_headers()


class Mailbox(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 ready\r\n")
        for line in self.rfile:
            if line.upper().startswith(b"DATA"):
                self.wfile.write(b"354 go on\r\n")
                message = email.message_from_bytes(b"".join(iter(self.rfile.readline, b".\r\n")))
                self.server.received.append(message.get_payload(0).get_payload(decode=True).decode())
            self.wfile.write(b"250 fine\r\n")


@contextmanager
def serving(handler):
    with socketserver.TCPServer(("127.0.0.1", 0), handler) as server:
        server.received = []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.fixture
def webhook(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with serving(Webhook) as server:
        server.url = f"http://127.0.0.1:{server.server_address[1]}/"
        yield server


def slack_text(message):
    """What follows GX's own header, run time and summary."""
    sections = [block["text"] for block in message["blocks"][3:] if "text" in block]
    assert all(section["type"] == "plain_text" for section in sections)
    return "\n".join(section["text"] for section in sections)


def test_each_service_gets_the_reason_and_the_command_that_accepts_it(context, history, webhook):
    with serving(Mailbox) as mailbox:
        actions = [
            SlackNotificationAction(name="slack", slack_webhook=webhook.url),
            MicrosoftTeamsNotificationAction(name="teams", teams_webhook=webhook.url),
            EmailAction(
                name="mail",
                smtp_address="127.0.0.1",
                smtp_port=str(mailbox.server_address[1]),
                sender_alias="gx@example.com",
                receiver_emails="oncall@example.com",
            ),
        ]
        expectation = dce.ExpectTableToMatchHistory(history=history, name="sales", batch_id="1 Feb; late")
        run = checkpoint_of(context, [expectation], actions).run({"dataframe": sales(41).assign(shop=MARKUP)})
    reason = only_result(run).result["details"]["reason"]
    assert MARKUP in reason
    slack, teams = webhook.received
    (mail,) = mailbox.received
    for text in (slack_text(slack), mail, OpsgenieRenderer().render(run)):
        assert reason in html.unescape(text)
        assert "<!channel>" not in text
        assert "<b>" not in text
    card = teams["attachments"][0]["content"]["body"]
    said, command = (block["inlines"][0]["text"] for block in card if block["type"] == "RichTextBlock")
    assert said == f"ExpectTableToMatchHistory failed. {reason}"

    assert CliRunner().invoke(app, shlex.split(command.partition("dc-dask ")[2])).exit_code == 0
    assert dc_dask.Monitor(history=history, name="sales").incidents()["status"].tolist() == ["accepted"]


def test_many_long_failures_still_fit_in_slack(context, webhook):
    expectations = [
        dce.ExpectColumnsToBeIndependent(x_columns="&" * size, y_columns="b") for size in range(700, 706)
    ]
    action = SlackNotificationAction(name="slack", slack_webhook=webhook.url)
    checkpoint_of(context, expectations, [action]).run({"dataframe": sales(0)})
    text = slack_text(*webhook.received)
    assert text.startswith("ExpectColumnsToBeIndependent failed.")
    assert text.endswith("And 2 more.")
    assert len(text) <= 3000


def test_other_notices_are_as_gx_makes_them(context, webhook):
    expectations = [
        gxe.ExpectTableRowCountToEqual(value=0),
        dce.ExpectColumnsToBeIndependent(x_columns="price", y_columns="items"),
    ]
    action = SlackNotificationAction(name="slack", slack_webhook=webhook.url)
    checkpoint_of(context, expectations, [action]).run({"dataframe": sales(0)})
    assert "*1* of *2*" in json.dumps(webhook.received)
    assert slack_text(*webhook.received) == ""
