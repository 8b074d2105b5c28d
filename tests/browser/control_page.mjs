// Usage: node control_page.mjs CHROMIUM URL. Opens the page, then reads one JSON command per line,
// as [method, ...arguments] of Playwright's page. Writes one JSON response per line.
import { createInterface } from "node:readline";
import { chromium } from "playwright-core";

const [executablePath, url] = process.argv.slice(2);
const browser = await chromium.launch({
  executablePath,
  chromiumSandbox: process.getuid?.() !== 0, // the sandbox cannot start as root
  args: ["--disable-gpu", "--disable-quic"],
});
try {
  const page = await browser.newPage({ viewport: { width: 680, height: 440 } });
  page.setDefaultTimeout(60_000);
  const errors = [];
  page.on("pageerror", (error) => errors.push(error.message));
  page.on("console", (line) => /error|warning/.test(line.type()) && errors.push(line.text()));
  // A page needs nothing but the test's own server.
  const origin = new URL(url).origin;
  await page.route((target) => target.origin !== origin, (route) => route.abort());
  await page.goto(url);

  for await (const line of createInterface({ input: process.stdin })) {
    const [method, ...args] = JSON.parse(line);
    const receiver = method in page.keyboard ? page.keyboard : page;
    const value = await receiver[method](...args).catch((error) => void errors.push(error.message));
    const response = { value: method === "evaluate" ? value : null, errors: errors.splice(0) };
    console.log(JSON.stringify(response));
  }
} finally {
  await browser.close();
}
