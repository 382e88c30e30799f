// Rewrites each <time> for the reader's own clock.

const UNITS = [["year", 31536000], ["month", 2592000], ["day", 86400], ["hour", 3600], ["minute", 60]];
const relative = new Intl.RelativeTimeFormat("en", { numeric: "auto" });
const full = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
const clock = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });

const FORMS = {
  full: (moment) => full.format(moment),
  clock: (moment) => clock.format(moment),
  ago(_, seconds) {
    const [unit, size] = UNITS.find(([, size]) => Math.abs(seconds) >= size * 0.99) ?? [];
    if (unit) return relative.format(Math.round(seconds / size), unit);
    return seconds > 5 ? "within a minute" : "just now";
  },
  left(_, seconds) {
    const whole = Math.max(0, Math.floor(seconds));
    return `${Math.floor(whole / 60)}:${String(whole % 60).padStart(2, "0")}`;
  },
};

export function showTimes() {
  for (const element of document.querySelectorAll("time[data-form]")) {
    const moment = new Date(element.dateTime);
    const text = FORMS[element.dataset.form](moment, (moment - Date.now()) / 1000);
    if (element.textContent !== text) element.textContent = text;
    element.title ||= full.format(moment);
  }
}
