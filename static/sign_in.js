// The sign-in page: keeps a new secret, and moves on once the browser is signed in.

import { find } from "./dom.js";
import { isSignedIn, keepSecret } from "./session.js";

const { secret, next = "/" } = find("main", HTMLElement).dataset;
if (secret) keepSecret(secret);
// A link from another site comes without the cookie, and so ends up here although all is well.
if (secret || (await isSignedIn())) location.replace(next);
