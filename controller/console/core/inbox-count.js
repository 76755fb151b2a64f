// How many things need a person.

import { sum } from "./format.js";

/** It is 0 until the fleet has answered. */
export const needCount = (fleet) => sum(Object.values(fleet?.inbox ?? {}));
