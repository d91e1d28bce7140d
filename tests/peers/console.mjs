// Uses the console in Chromium as a person would, and prints what it saw as JSON.
import { execFileSync } from "node:child_process";
import { chromium } from "playwright-core";

const [url, token] = process.argv.slice(2);
const executablePath = execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
const browser = await chromium.launch({ executablePath });
try {
  const page = await browser.newPage();
  page.setDefaultTimeout(60_000);
  const seen = { complaints: [], injected: 0 };
  const text = (selector) => page.locator(selector).first().innerText();
  const follow = async (link) => {
    await Promise.all([page.waitForEvent("load"), link.click()]);
    seen.injected += await page.locator("main script, main u, h1 b, .unit i, img[src=x]").count();
  };
  const signIn = async (typed) => {
    await page.getByLabel("Token").fill(typed);
    await follow(page.getByRole("button", { name: "Sign in" }));
  };

  await page.goto(url);
  await signIn("a wrong token");
  seen.refusal = await text("[role=alert]");
  page.on("pageerror", (error) => seen.complaints.push(error.message));
  page.on("console", (message) => page.url().includes("/console") && seen.complaints.push(message.text()));
  page.on("request", (request) => [url, "data:"].some((ours) => request.url().startsWith(ours)) || seen.complaints.push(request.url()));
  await signIn(token);
  seen.cookieForScripts = await page.evaluate(() => document.cookie);

  await page.getByRole("searchbox").fill("vibration");
  await Promise.all([page.waitForURL("**/search?*"), page.keyboard.press("Enter")]);
  await follow(page.locator("main td a").first());
  seen.title = await page.title();
  seen.description = await text(".lead");
  const look = (tile) => ({ state: tile.dataset.state, text: tile.innerText, colour: getComputedStyle(tile).backgroundColor });
  seen.tile = await page.locator("[data-tag=vibration]").evaluate(look);
  seen.plainColour = (await page.locator("[data-tag=status]").evaluate(look)).colour;
  await page.waitForFunction((before) => document.querySelector("[data-tag=vibration]").innerText !== before, seen.tile.text);
  await follow(page.getByRole("link", { name: "8 h" }));
  seen.chartWidth = await page.locator(".chart").evaluate((image) => image.naturalWidth);
  seen.chart = atob((await page.locator(".chart").getAttribute("src")).split(",")[1]);
  seen.summary = await text(".summary");
  seen.legend = await text(".legend");
  await follow(page.getByRole("link", { name: "note.md" }));
  seen.document = await text("pre");
  for (const [name, part] of [["Health", "health"], ["Audit log", "audit"]]) {
    await follow(page.locator("header").getByRole("link", { name }));
    seen[part] = await text("main table");
  }

  await follow(page.locator("header").getByRole("link", { name: "Plant" }));
  page.removeAllListeners("console");
  await page.context().setOffline(true);
  seen.offline = await text(".stale .as-of");
  await page.context().setOffline(false);
  await follow(page.getByRole("button", { name: "Sign out" }));
  await page.goto(`${url}/console`);
  seen.afterSignOut = await text("h1");
  console.log(JSON.stringify(seen));
} finally {
  await browser.close();
}
