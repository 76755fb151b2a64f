// For whoever came without a sign-in link.

import { h } from "../core/dom.js";
import { signIn } from "../core/session.js";
import { brand } from "../parts/app-shell.js";
import { field, notice, PRIMARY } from "../parts/blocks.js";

export function signInPage(problem) {
  const onsubmit = (event) => {
    event.preventDefault();
    signIn(event.target.elements.token.value.trim());
  };
  const input = {
    name: "token",
    type: "password",
    autocomplete: "current-password",
    required: true,
  };
  return h(
    "main.sign-in",
    h("h1.brand", brand()),
    h(
      "form.card.stack",
      { onsubmit },
      problem && notice("danger", problem),
      field("Token", h("input", { ...input, mounted: (element) => element.focus() })),
      h("button.button", PRIMARY, "Sign in"),
    ),
    h(
      "p.muted",
      h("code", "deskfleet run"),
      " prints a link that signs you in. ",
      h("code", "deskfleet serve"),
      " keeps its token in the data folder, as ",
      h("code", "admin-token"),
      ".",
    ),
  );
}
