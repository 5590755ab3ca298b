// Trade the token for a cookie. It imports nothing, since the other modules are behind the token.

const WRONG = "That token is wrong. Check it and try again.";
const ANSWER_MS = 10_000;

function refuse(textContent) {
  Object.assign(document.getElementById("refusal"), { textContent, hidden: false });
}

// A mistyped token is still most of the secret, so it must not stay in the address.
if (new URLSearchParams(location.search).has("token")) {
  history.replaceState(null, "", location.pathname + location.hash);
  refuse(WRONG);
}

document.getElementById("sign-in").onsubmit = async (event) => {
  event.preventDefault();
  // Encoding changes no letter that a token may have, and makes any other fit for a header.
  const token = encodeURIComponent(document.getElementById("token").value.trim().toWellFormed());
  const answer = await fetch("sign-in", {
    method: "POST",
    headers: { Authorization: `Bearer ${token}` },
    signal: AbortSignal.timeout(ANSWER_MS),
  }).catch(() => null);
  if (answer?.ok) location.reload();
  else refuse(answer ? WRONG : "The scanner's computer does not answer. Check the Wi-Fi and try again.");
};
