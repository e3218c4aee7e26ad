/** Replaces advice that names a field of the configuration, which Desktop does not read. */
export function inDesktopTerms(message: string): string {
  return message.replace(
    "set network.caBundlePath",
    "trust the CA bundle of its setup package, in Settings",
  );
}
