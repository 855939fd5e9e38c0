// The form for a browser that has no token, or one that the server refuses.

import { keepToken } from "./api.js";
import { el } from "./dom.js";

export function signInView(refusal, onDone) {
  const field = el("input", { type: "password", required: true, autofocus: true, autocomplete: "current-password" });
  const onsubmit = (event) => {
    event.preventDefault();
    keepToken(field.value);
    onDone();
  };
  const node = el(
    "form.card.sign-in",
    { onsubmit },
    el("h1", "Sign in"),
    el(
      "p.quiet",
      el("code", "blueclaw trace ui"),
      " opens this page signed in. Otherwise paste the token that ",
      el("code", "blueclaw serve"),
      " prints, or one with the role ",
      el("code", "read"),
      ".",
    ),
    el("label.field", "Token", field),
    refusal && el("p.bad", { role: "alert" }, refusal),
    el("button.primary", "Sign in"),
  );
  return { node, title: "Sign in" };
}
