// An OpenID-certified provider on loopback. Usage: node provider.js ISSUER REDIRECT_URI
import { generateKeyPairSync } from "node:crypto";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import Provider from "oidc-provider";

const [issuer, redirect] = process.argv.slice(2);
const people = { mei: { name: "Mei Lin", roles: ["finance", "auditor"], shops: ["north"] } };

const provider = new Provider(issuer, {
  clients: [{ client_id: "console", client_secret: "a secret for tests", redirect_uris: [redirect] }],
  jwks: { keys: [generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" })] },
  pkce: { required: () => true },
  claims: { openid: ["sub"], profile: ["name", "roles", "shops"] },
  conformIdTokenClaims: false,
  features: { devInteractions: { enabled: false } }, // its pages load a font from the internet
  findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, ...people[sub] }) }),
});

async function interact(request, response) {
  if (request.method === "GET") {
    response.setHeader("Content-Type", "text/html");
    return response.end('<form method="post"><input name="login"><button>Continue</button></form>');
  }
  const accountId = new URLSearchParams(await text(request)).get("login");
  const grant = new provider.Grant({ accountId, clientId: "console" });
  grant.addOIDCScope("openid profile email");
  await provider.interactionFinished(request, response, { login: { accountId }, consent: { grantId: await grant.save() } });
}

const serve = provider.callback();
const { hostname, port } = new URL(issuer);
createServer((request, response) => (request.url.startsWith("/interaction/") ? interact : serve)(request, response)).listen(port, hostname);
