// Reads the numbers that a person types.
//
// A browser's own number field turns "5-" into nothing and "2,50" into 250, so these are text.

export const DOLLARS = { inputmode: "decimal", autocomplete: "off" };
export const WHOLE = { inputmode: "numeric", autocomplete: "off" };

const reader = (shape, advice) => (typed, label) => {
  const text = typed?.trim();
  if (!text) return null;
  const number = Number(text.match(shape)?.[1]);
  if (number > 0) return number;
  throw new Error(`“${label}” cannot be ${text}. Write ${advice}, or leave it empty.`);
};

/** Each gives null for an empty field, and throws for one that it cannot be sure of. */
export const dollarsIn = reader(
  // To many, 2.500 is two thousand five hundred.
  /^\$?(?![1-9]\d{0,2}\.\d{3}$)(\d+(?:\.\d+)?|\.\d+)$/,
  "an amount above 0, such as 2.50 or 1200",
);
export const wholeNumberIn = reader(/^(\d+)$/, "a whole number from 1");
