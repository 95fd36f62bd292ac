import socket

import httpx2
from playwright.sync_api import expect

from tests.support import free_port
from tests.support.installed import from_wheel

WAIT = {"timeout": 60_000}


def test_the_starter_works_from_a_wheel_in_an_empty_folder(browser, tmp_path_factory, tmp_path):
    yada, folder = from_wheel(tmp_path_factory), tmp_path / "my assistant"
    assert "cd 'my assistant'\n  yada serve" in yada.run("init", "my assistant", cwd=tmp_path).stdout

    evaluated = yada.run("eval", cwd=folder)
    assert (evaluated.returncode, "6 passed, 0 failed" in evaluated.stdout) == (0, True), evaluated

    with yada.running("serve", "--port", free_port(), cwd=folder, ready="Uvicorn running") as server:
        assert "complete_task    write: approval, state check, receipt" in server.output()
        address, page = server.url.partition("#")[0], browser.new_page(reduced_motion="reduce")
        page.set_default_timeout(WAIT["timeout"])
        page.goto(address)
        expect(page.get_by_text("To sign in, open the link")).to_be_visible(**WAIT)
        assert httpx2.get(f"{address}tasks", timeout=60).status_code == 401

        page.goto(server.url)
        expect(page.locator("#tasks li")).to_have_count(3, **WAIT)
        page.get_by_role("button", name="Complete task 1").click()
        expect(page.get_by_role("button", name="Approve")).to_be_visible(**WAIT)
        expect(page.locator(".done")).to_have_count(0)
        page.get_by_role("button", name="Approve").click()
        expect(page.locator("#tasks .done")).to_have_text(["Renew the domain"], **WAIT)
        expect(page.get_by_text("Done.", exact=True)).to_be_visible(**WAIT)
        for said, answer in [("Plan my day", "Task 2: Write the release notes"), ("Hello", "I am a scripted model")]:
            expect(page.get_by_role("button", name="Stop")).to_have_count(0, **WAIT)  # a run outlasts its text
            page.evaluate("text => document.querySelector('yada-chat').send(text)", said)
            expect(page.locator("[part~=assistant]").last).to_contain_text(answer, **WAIT)
        expect(page.get_by_role("button", name="Stop")).to_have_count(0, **WAIT)
        page.close()

    with socket.create_server(("127.0.0.1", 0)) as held:  # so that even a broken guard could not listen
        deployed = yada.run("serve", "--host", "0.0.0.0", "--port", str(held.getsockname()[1]), cwd=folder)
    assert deployed.returncode == 1 and "works only on this machine" in deployed.stderr
