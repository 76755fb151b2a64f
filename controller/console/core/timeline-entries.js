// Lays a task's record out as moments to step through, each with the screen that goes with it.

import { asked } from "./url-state.js";

const laidOut = new WeakMap();

/**
 * A step's screenshot is of the screen after its actions, but their coordinates refer to the one
 * before. So a step is shown on the screen that the model was looking at, and the next moment shows
 * what came of it. An action that has a screenshot of its own adds a moment to its step. A replayed
 * step seldom has one before it, and is then shown on its action's, or else on the one after it.
 */
export function momentsOf(record) {
  if (!laidOut.has(record)) laidOut.set(record, layOut(record));
  return laidOut.get(record);
}

/**
 * The moment that the address names: `at` is its id, or `ATTEMPT.STEP.ACTION` for the one that
 * shows an action. Without it, the first step with a screen of `attempt`, or of the task.
 */
export function placeIn(moments) {
  const at = asked("at");
  const [attempt, index, action] = (at || asked("attempt")).split(".").map(Number);
  const isOfStep = (each) =>
    each.attempt.number === attempt && each.step && each.step.index === index;
  const bestFirst = [
    ({ id }) => id === at,
    (each) => isOfStep(each) && each.marks.some(({ number }) => number === action),
    isOfStep,
    (each) => each.attempt.number === attempt && each.step && each.screen,
    (each) => each.attempt.number === attempt && each.step,
    (each) => each.attempt.number === attempt,
    (each) => each.step && each.screen,
    (each) => each.step,
  ];
  return bestFirst.map((fits) => moments.findIndex(fits)).find((place) => place >= 0) ?? 0;
}

function layOut(record) {
  return record.attempts.flatMap((attempt) => {
    const isLast = attempt === record.attempts.at(-1);
    const moments = [];
    let screen = null;
    for (const moment of inOrder(attempt)) {
      if (moment.step?.index !== 0) moments.push(...onScreens({ ...moment, attempt }, screen));
      // An older screenshot would not be of the page that a replayed step has led to.
      screen = moment.step?.screenshot ?? (moment.step?.routine ? null : screen);
    }
    screen ??= moments.findLast((each) => each.screen)?.screen ?? null;
    screen = (isLast && record.screenshot) || screen;
    const outcome = isLast && record.result?.outcome;
    const end = { id: `${attempt.number}.end`, at: attempt.ended_at, attempt, screen, outcome };
    return [...moments, { ...end, marks: [] }];
  });
}

function onScreens(moment, before) {
  const { id, step, approval } = moment;
  if (approval?.screenshot) {
    return [{ ...moment, screen: approval.screenshot, marks: marksOf([approval.action]) }];
  }
  const actions = step?.actions ?? [];
  const marks = marksOf(actions);
  const screens = new Map();
  const show = (screen, suffix) => {
    if (screens.has(screen)) return screens.get(screen);
    const shown = { ...moment, id: screens.size ? `${id}.${suffix}` : id, screen, marks: [] };
    screens.set(screen, shown);
    return shown;
  };
  if (before || !step?.routine) show(before);
  actions.forEach(({ target }, place) => {
    const own = marks.filter(({ number }) => number === place + 1);
    if (target?.screenshot || own.length) {
      show(target?.screenshot ?? before, place + 1).marks.push(...own);
    }
  });
  if (!screens.size) show(step.screenshot);
  return [...screens.values()];
}

function inOrder({ number, steps, events, approvals }) {
  const asides = [
    ...events.map((event) => ({ id: `${number}.e${event.index}`, at: event.at, event })),
    ...approvals.map((each) => ({
      id: `${number}.q${each.index}`,
      at: each.asked_at,
      approval: each,
    })),
  ].sort((a, b) => Date.parse(a.at) - Date.parse(b.at));
  // Steps keep their own order, whatever the clocks said.
  const merged = steps.flatMap((step) => {
    const earlier = asides.filter((aside) => new Date(aside.at) < new Date(step.at)).length;
    return [...asides.splice(0, earlier), { id: `${number}.${step.index}`, at: step.at, step }];
  });
  return [...merged, ...asides];
}

/** Where actions point on the desktop, numbered as they are listed. */
export function marksOf(actions) {
  return actions.flatMap((action, place) => {
    const places = action ? placesOf(action) : {};
    const isPlaced = places.at || places.box || places.region;
    return isPlaced ? [{ ...places, number: place + 1, state: action.state }] : [];
  });
}

/** The model's input may be anything, and only the computer tool's is in the desktop's pixels. */
function placesOf({ tool, input, target }) {
  // In a row that teaches, a click by coordinates has a target too, with only a label.
  if (target?.box || target?.points.length) {
    const { box, points } = target;
    return { box, at: points.at(-1), from: points.at(-2) };
  }
  if (tool !== "computer") return {};
  const numbers = (value, length) =>
    Array.isArray(value) && value.length === length && value.every(Number.isFinite) ? value : null;
  return {
    at: numbers(input.coordinate, 2),
    from: numbers(input.start_coordinate, 2),
    region: numbers(input.region, 4),
  };
}
