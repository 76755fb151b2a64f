// For a page that `deskfleet-page` reads.
function prepare() {
  // What is left for later because it is far down would be missing from the text.
  for (const element of nodes(document, 0)) {
    if (getComputedStyle(element).contentVisibility == "auto") element.style.contentVisibility = "visible";
    if (element.matches("iframe[loading=lazy]")) element.loading = "eager";
  }
  return {
    isParsed: document.readyState != "loading",
    // private_tab.js answers this event.
    hasTimers: !dispatchEvent(new Event("deskfleet-timers", {cancelable: true})),
    url: location.href,
  };
}

return {prepare, sessionItems: () => [origin, Object.entries(sessionStorage)]};
