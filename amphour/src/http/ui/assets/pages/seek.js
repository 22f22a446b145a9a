// Reads what was typed into the message browser's "go to" box.

const UNIT_MS = new Map([["s", 1000], ["m", 60000], ["h", 3600000], ["d", 86400000]]);
const TIME = /^(?:(\d{4}-\d\d-\d\d)(?:[T ]|$))?(?:(\d\d:\d\d)(:\d\d(?:\.\d+)?)?(Z|[+-]\d\d:\d\d)?)?$/;

export const SEEK_HELP = "Give an offset (1200), a UTC time (14:30 or 2025-01-02 14:30:05.250) or an age (5m, 2h).";

/**
 * @param {string} typed
 * @param {number} nowMs
 * @returns {{ from: string } | { time: number } | null}
 */
export function parseSeek(typed, nowMs) {
  const text = typed.trim();
  if (/^\d{1,18}$|^\d{1,3}(,\d{3}){1,5}$/.test(text)) return { from: text.replaceAll(",", "") };

  const [, amount, unit] = /^-?(\d{1,9}) ?([smhd])$/.exec(text) ?? [];
  if (unit) return { time: Math.max(nowMs - Number(amount) * (UNIT_MS.get(unit) ?? 0), 0) };

  const match = text ? TIME.exec(text) : null;
  if (!match) return null;
  const [, day = new Date(nowMs).toISOString().slice(0, 10), minute = "00:00", second = ":00", zone = "Z"] = match;
  const time = Date.parse(`${day}T${minute}${second}${zone}`);
  // Browsers take February 30 for a day in March.
  return Number.isNaN(time) || !new Date(day).toISOString().startsWith(day) ? null : { time };
}
