"""A flag that takes one value is never overridden silently."""

from tests.fakes import ticket_routing


def test_eval_rejects_repeated_student_flag(cli, server, tickets):
    run = cli("eval", tickets, "--prompt", "Route.", *server.flags, "--student", "openai/other")
    assert (run.exit_code, server.requests) == (2, [])
    assert "--student is given 2 times" in run.stderr


def test_repeated_flag_warns_and_uses_last_value(cli, server):
    tickets = ticket_routing.write_csv("rows.csv", ticket_routing.generate_tickets(6))
    run = cli("eval", tickets, "--prompt", "A.", *server.flags, "--prompt", "B.")
    assert {body["messages"][0]["content"] for body in server.requests} == {"B."}
    assert "--prompt is given 2 times. The last one counts." in run.stderr
