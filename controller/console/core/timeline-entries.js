// Lays a task's record out as moments to step through, each with the screen that goes with it.

/**
 * A step's screenshot is of the screen after its actions, but their coordinates refer to the one
 * before. So a step is shown on the screen that the model was looking at, and the next moment shows
 * what came of it.
 */
export function momentsOf(record) {
  return record.attempts.flatMap((attempt) => {
    const isLast = attempt === record.attempts.at(-1);
    const moments = [];
    let screen = null;
    for (const moment of inOrder(attempt)) {
      if (moment.step?.index !== 0) {
        moments.push({ ...moment, attempt, screen: moment.approval?.screenshot ?? screen });
      }
      screen = moment.step?.screenshot ?? screen;
    }
    screen = (isLast && record.screenshot) || screen;
    const outcome = isLast && record.result?.outcome;
    const end = { id: `${attempt.number}.end`, at: attempt.ended_at, attempt, screen, outcome };
    return [...moments, end];
  });
}

function inOrder({ number, steps, events, approvals }) {
  const asides = [
    ...events.map((event) => ({ id: `${number}.e${event.index}`, at: event.at, event })),
    ...approvals.map((each) => ({
      id: `${number}.q${each.index}`,
      at: each.asked_at,
      approval: each,
    })),
  ].sort((a, b) => new Date(a.at) - new Date(b.at));
  // Steps keep their own order, whatever the clocks said.
  const merged = steps.flatMap((step) => {
    const earlier = asides.filter((aside) => new Date(aside.at) < new Date(step.at)).length;
    return [...asides.splice(0, earlier), { id: `${number}.${step.index}`, at: step.at, step }];
  });
  return [...merged, ...asides];
}

/** Where actions point on the screen, numbered as they are listed. The model's input may be anything. */
export function marksOf(actions) {
  const numbers = (value, length) =>
    Array.isArray(value) && value.length === length && value.every(Number.isFinite) ? value : null;
  return actions.flatMap(({ tool, input, state }, place) => {
    const [at, region] = [numbers(input.coordinate, 2), numbers(input.region, 4)];
    if (tool !== "computer" || !(at || region)) return [];
    return [{ number: place + 1, at, region, from: numbers(input.start_coordinate, 2), state }];
  });
}
