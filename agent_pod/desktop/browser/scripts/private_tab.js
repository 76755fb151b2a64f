// Runs before the scripts of a page that `deskfleet-page` reads. Unlike the others it runs in the
// page's own world, since it replaces the page's functions. It never runs in the model's tabs.
{
  // Nothing may come to the front of the model's screen, or land in its downloads.
  window.open = () => null;
  window.print = () => {};
  addEventListener("click", event => {
    if (event.target.closest?.("a[target=_blank]")) event.preventDefault();
  }, true);
  navigation.addEventListener("navigate", event => {
    if (event.downloadRequest !== null) event.preventDefault();
  });
  // A page may save, or sign the user out, as it closes.
  for (const kind of ["beforeunload", "pagehide", "unload", "visibilitychange"]) {
    addEventListener(kind, event => event.stopImmediatePropagation(), true);
  }

  // A short timer may be all that stands before the content. One that sets itself again is a clock.
  const SHORT_MS = 3000, LONGEST_CHAIN = 3;
  const pending = new Set(), {setTimeout, setInterval, clearTimeout} = window;
  let chain = 0;
  const watched = set => (work, delay, ...given) => {
    if (typeof work != "function") work = (code => () => (0, eval)(code))(work);
    const place = chain + 1;
    const timer = set(() => {
      chain = pending.delete(timer) ? place : LONGEST_CHAIN;
      try { work.apply(window, given) } finally { chain = 0 }
    }, delay);
    if (delay <= SHORT_MS && place <= LONGEST_CHAIN) pending.add(timer);
    return timer;
  };
  window.setTimeout = watched(setTimeout);
  window.setInterval = watched(setInterval);
  window.clearTimeout = window.clearInterval = timer => { pending.delete(timer); clearTimeout(timer) };
  addEventListener("deskfleet-timers", event => pending.size && event.preventDefault());
}
