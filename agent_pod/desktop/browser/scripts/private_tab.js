// Runs before the scripts of a page that `deskfleet-page` reads. Unlike the others it runs in the
// page's own world, since it replaces the page's functions. It never runs in the model's tabs.
{
  // Nothing may come to the front of the model's screen, or land in its downloads.
  window.open = () => null;
  window.print = () => {};
  navigation.addEventListener("navigate", event => {
    if (event.downloadRequest !== null) event.preventDefault();
  });

  // A short timer may be all that stands before the content. One that sets itself again is a clock.
  const SHORT_MS = 3000, LONGEST_CHAIN = 3;
  const pending = new Set(), {setTimeout: set, clearTimeout: clear} = window;
  let chain = 0;
  window.setTimeout = (work, delay, ...given) => {
    if (typeof work != "function") work = (code => () => (0, eval)(code))(work);
    const place = chain + 1;
    const timer = set(() => {
      pending.delete(timer);
      chain = place;
      try { work.apply(window, given) } finally { chain = 0 }
    }, delay);
    if (delay <= SHORT_MS && place <= LONGEST_CHAIN) pending.add(timer);
    return timer;
  };
  window.clearTimeout = timer => { pending.delete(timer); clear(timer) };
  addEventListener("deskfleet-timers", event => pending.size && event.preventDefault());
}
