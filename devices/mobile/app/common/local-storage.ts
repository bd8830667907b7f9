/** Store small values synchronously in localStorage. If it is full or blocked, the value is lost and nothing throws. */

export function readLocalValue(key: string): string | null {
  try {
    return localStorage.getItem(`poseclock.${key}`);
  } catch {
    return null;
  }
}

export function writeLocalValue(key: string, value: string): void {
  try {
    localStorage.setItem(`poseclock.${key}`, value);
  } catch (error) {
    console.warn(error);
  }
}
