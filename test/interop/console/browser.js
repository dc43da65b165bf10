// Drives Chromium. Each line of input is a JSON list, a step's name and its arguments, and gets "ok" or the error as an answer.
import { createInterface } from "node:readline";
import { chromium } from "playwright-core";

const browser = await chromium.launch({
  executablePath: process.argv[2],
  args: ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update", "--disable-sync"],
});
const page = await browser.newPage({ ignoreHTTPSErrors: true, viewport: { width: 1280, height: 800 } });
page.setDefaultTimeout(60_000);

const faults = [];
page.on("pageerror", (error) => faults.push(error.message));
page.on("console", (message) => message.text().includes("Content Security Policy") && faults.push(message.text()));
page.on("dialog", (dialog) => (faults.push("a script of the arguments ran"), dialog.dismiss()));

const text = (words) => page.getByText(words).filter({ visible: true }).first();
const steps = {
  open: (link) => page.goto(URL.canParse(link) ? link : new URL(link, page.url()).href),
  click: (selector) => page.locator(selector).first().click(),
  fill: (selector, value) => page.locator(selector).filter({ visible: true }).fill(value),
  press: (key) => page.keyboard.press(key),
  type: (words) => page.keyboard.type(words),
  see: async (words) => (await text(words).waitFor(), page.waitForLoadState()),
  async look(width, height, colorScheme) {
    await page.setViewportSize({ width: Number(width), height: Number(height) });
    await page.emulateMedia({ colorScheme });
  },
  async fits() {
    const over = await page.evaluate(() => document.documentElement.scrollWidth - innerWidth);
    if (over > 0) throw new Error(`${page.url()} is ${over} pixels too wide`);
  },
  shoot: (path) => page.screenshot({ path, fullPage: true, caret: "initial" }),
};

for await (const line of createInterface({ input: process.stdin })) {
  const [step, ...args] = JSON.parse(line);
  await steps[step](...args).catch((error) => faults.push(error.message));
  console.log(faults.length ? JSON.stringify(faults.splice(0)) : "ok");
}
await browser.close();
