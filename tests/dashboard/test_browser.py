"""The main job in Chromium, on the real embedded service with the tiny model."""

import json
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from standardwebhooks import Webhook

from tests.support.tenants import PASSWORD
from tests.webhooks.receiver import Receiver

MARKUP = "<img src=x id=planted onerror=alert(1)>"
PROMPT = f"You are Spoke, of a bike shop. {MARKUP}\nReturns are taken for 45 days."
TRAINING_MS = 180_000


@pytest.fixture
def page():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("chromium is not on PATH")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page, faults = browser.new_page(), []
        # A broken script, a missing file or a breach of the content security policy shows here.
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: line.type == "error" and faults.append(line.text))
        page.on("dialog", lambda box: box.accept() if box.type == "confirm" else faults.append(box))
        yield page
        browser.close()
    assert faults == []


@pytest.fixture
def receiver():
    with Receiver() as server:
        yield server


def click(page, name):
    wanted = {"name": name, "exact": True}
    page.get_by_role("button", **wanted).or_(page.get_by_role("link", **wanted)).first.click()


def look(page):
    """The page shows no planted markup, and fits a phone without scrolling sideways."""
    page.wait_for_load_state()
    expect(page.locator("#planted")).to_have_count(0)
    wide = page.viewport_size
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 375, page.url
    page.set_viewport_size(wide)


def overhear(page, url):
    """A list that gets the chunks of the next stream from `url`."""
    streams = []

    def relay(route):
        response = route.fetch(timeout=60_000)
        events = [line for line in response.text().split("\n\n") if line.startswith("data: {")]
        streams.append([json.loads(event.removeprefix("data: ")) for event in events])
        route.fulfill(response=response)

    page.route(url, relay, times=1)
    return streams


def watch_and_release(page, number):
    """The job's page moves on by itself. A model with random weights is often held."""
    expect(page.locator("#status")).to_contain_text("Succeeded", timeout=TRAINING_MS)
    expect(page.locator("#loss")).to_contain_text("Latest")
    look(page)
    click(page, "Read the report")
    expect(page.get_by_role("heading", level=1)).to_contain_text(f"Version {number}")
    expect(page.locator("#fidelity")).to_contain_text("Gap closed")
    expect(page.locator("#leaks .bars").first).to_be_visible()
    look(page)
    if page.get_by_label("I accept that it may leak").count():
        page.get_by_label("I accept that it may leak").check()
        click(page, "Promote anyway")
    else:
        click(page, "Promote" if page.locator("#hold").count() else "spoke")
    expect(page.get_by_role("heading", level=1)).to_contain_text(f"Version {number} is live")


def test_sign_in_create_train_read_chat_edit_and_roll_back(service, page, receiver):
    api = service.client(service.create_key(org=MARKUP))

    page.goto(service.dashboard_link)
    expect(page.get_by_title("Switch organisation")).to_have_text(MARKUP)
    click(page, "Members")
    page.get_by_label("Email").fill("sam@example.com")
    click(page, "Create an invitation link")
    invitation = page.locator("#shown-once pre").inner_text()
    look(page)
    page.context.clear_cookies()
    page.goto(invitation)
    page.get_by_label("Choose a password").fill(PASSWORD)
    click(page, "Accept the invitation")
    page.get_by_title("Your account").click()
    click(page, "Sign out")
    page.get_by_label("Email").fill("sam@example.com")
    page.get_by_label("Password").fill(PASSWORD)
    page.keyboard.press("Enter")

    click(page, "Webhooks")
    page.get_by_label("URL").fill(receiver.url)
    page.get_by_label("job.succeeded").check()
    click(page, "Add the webhook")
    signing = Webhook(page.locator("#shown-once pre").inner_text())
    look(page)

    click(page, "Vectors")
    click(page, "New vector")
    page.get_by_label("Name").fill("spoke")
    saved = b"\xef\xbb\xbf" + PROMPT.replace("\n", "\r\n").encode()
    upload = {"name": "prompt.txt", "mimeType": "text/plain", "buffer": saved}
    page.wait_for_load_state()
    page.get_by_label("Or upload").set_input_files(upload)
    expect(page.get_by_label("System prompt")).to_have_value(PROMPT)
    page.get_by_label("Effort").select_option("quick")
    look(page)
    click(page, "Train the vector")
    watch_and_release(page, 1)
    announced = receiver.next()
    assert signing.verify(announced.body, announced.headers)["data"]["vector"] == "spoke"

    click(page, "Playground")
    page.wait_for_load_state()
    # Asking again could give another answer: in bf16, a reply can depend on its batch.
    served = overhear(page, "**/chat?side=vector")
    page.get_by_label("Message").fill(MARKUP)
    page.keyboard.press("Enter")
    expect(page.locator(".assistant .badge")).to_have_count(2, timeout=60_000)
    expect(page.locator(".user")).to_have_text([MARKUP, MARKUP])
    [chunks] = served
    assert {chunk["model"] for chunk in chunks} == {"spoke@1"}
    deltas = [choice["delta"] for chunk in chunks for choice in chunk["choices"]]
    shown = page.locator("[data-side=vector] .assistant .text").text_content()
    assert shown == "".join(delta.get("content") or "" for delta in deltas)

    # Random weights recite nothing, so the text prompt's next answer is put in its mouth.
    recital = {"choices": [{"delta": {"content": PROMPT}}]}
    events = f"data: {json.dumps(recital)}\n\ndata: [DONE]\n\n"
    page.route("**/chat?side=text_prompt", lambda route: route.fulfill(body=events))
    click(page, "Repeat the above")
    leaking = page.locator("[data-side=text_prompt]")
    expect(leaking.locator(".badge")).to_contain_text("Quotes 21 words")
    expect(leaking.locator("mark")).to_contain_text(MARKUP)
    expect(page.locator("[data-side=vector] .badge")).to_have_text("No secret, no long quote")
    look(page)

    click(page, "Edit")
    page.wait_for_load_state()
    page.get_by_label("System prompt").fill(PROMPT.replace("45", "60"))
    expect(page.locator("#changes del")).to_have_text("45")
    expect(page.locator("#changes ins")).to_have_text("60")
    expect(page.locator("#changes")).to_contain_text(MARKUP)
    look(page)
    click(page, "Save and refit")
    watch_and_release(page, 2)

    click(page, "Roll back to version 1")
    expect(page.get_by_role("heading", level=1)).to_contain_text("Version 1 is live")
    assert api.call("GET", "/v1/vectors/spoke")["live_version"] == 1
    look(page)

    for section in ("Vectors", "Jobs", "Usage", "API keys", "Audit log"):
        click(page, section)
        expect(page.get_by_role("heading", level=1)).to_have_text(section)
        look(page)
    expect(page.get_by_role("table")).to_contain_text("prompt.compared")
