// Pages work without this. It keeps them up to date, and saves the form a few clicks.

const live = () => document.querySelector("[data-live]");

// Fetches the page again and swaps its live part, keeping what is open, focused and selected.
async function refresh() {
  const reply = await fetch(location.href);
  const page = new DOMParser().parseFromString(await reply.text(), "text/html");
  const [stale, fresh] = [live(), page.querySelector("[data-live]")];
  if (!fresh) return;
  for (const details of stale.querySelectorAll("details[id]")) {
    page.getElementById(details.id)?.toggleAttribute("open", details.open);
  }
  const isSelecting = !getSelection().isCollapsed && stale.contains(getSelection().anchorNode);
  if (fresh.isEqualNode(stale) || (isSelecting && fresh.matches("[data-events], [data-every]"))) return;

  const focusable = (root) => [...root.querySelectorAll("a, button, summary, pre")];
  const focused = document.activeElement;
  const place = focusable(stale).indexOf(focused);
  const isAtEnd = innerHeight + scrollY >= document.documentElement.scrollHeight - 40;
  stale.replaceWith(fresh);
  document.title = page.title;
  if (place >= 0) {
    const successor = document.getElementById(focused.id) ?? focusable(fresh)[place];
    // Focus must not land on a button that now does something else.
    if (successor?.form?.action === focused.form?.action) successor?.focus({ preventScroll: true });
  }
  if (isAtEnd && stale.matches("[data-follow]")) scrollTo(0, document.documentElement.scrollHeight);
}

async function keepUpToDate() {
  let hasChanged = false;
  const events = live()?.dataset.events && new EventSource(live().dataset.events);
  if (events) events.onmessage = () => (hasChanged = true);
  while (live()?.matches("[data-events], [data-every]")) {
    const every = live().dataset.every;
    await new Promise((resolve) => setTimeout(resolve, (every ?? 0.5) * 1000));
    // A stream that was refused, as while the server restarts, is not opened again by the browser.
    if (!document.hidden && (every || hasChanged || events.readyState === EventSource.CLOSED)) {
      hasChanged = false;
      await refresh().catch(() => (hasChanged = true));
    }
  }
  if (events) events.close();
}

// Shows the warning of source builds as soon as it applies. Without this, it comes when the form is sent.
function warnWhileTyping(form) {
  const names = ["csrf", "toolchain", "good", "bad", "depth", "more"];
  const typed = () => new URLSearchParams(names.map((name) => [name, form.elements[name].value]));
  const update = async () => {
    const body = typed();
    const reply = await fetch("/new/warning", { method: "POST", body });
    const html = await reply.text();
    const isCurrent = reply.ok && !reply.redirected && `${body}` === `${typed()}`;
    if (isCurrent) document.getElementById("warning").innerHTML = html;
  };
  let timer;
  form.addEventListener("input", ({ target }) => {
    if (!names.includes(target.name)) return;
    clearTimeout(timer);
    timer = setTimeout(update, 300);
  });
}

function assistForm(form) {
  const offerVersions = async () => {
    const reply = await fetch(`/new/versions?${new URLSearchParams({ toolchain: form.toolchain.value })}`);
    const versions = reply.ok ? await reply.json() : [];
    document.getElementById("versions").replaceChildren(...versions.map((version) => new Option(version)));
  };
  form.toolchain.addEventListener("change", offerVersions);
  if (form.toolchain.value) offerVersions();
  warnWhileTyping(form);
  form.issue.addEventListener("paste", () => {
    if (!form.issue.value.trim()) setTimeout(() => form.requestSubmit(form.read));
  });
}

keepUpToDate();
document.querySelectorAll("#new-job").forEach(assistForm);
