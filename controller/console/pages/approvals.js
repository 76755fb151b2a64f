export { inboxPage as approvalsPage } from "./inbox.js";
