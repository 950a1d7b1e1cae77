import cliProgress from 'cli-progress';

export interface ProgressBar {
  /** `fraction` runs from 0 to 1. */
  update(fraction: number, label: string): void;
  stop(): void;
}

const STEPS = 1000;

/** Draws on stderr, and only if that is a terminal. With no known end, it shows the label alone. */
export function startProgressBar(hasEnd: boolean): ProgressBar {
  const bar = new cliProgress.SingleBar({
    format: hasEnd ? '[{bar}] {percentage}% {label}, {eta_formatted} left' : '{label}',
    clearOnComplete: true,
    // Otherwise it turns wrapping off, which cuts long messages short.
    linewrap: true,
  });
  bar.start(STEPS, 0, { label: 'connecting' });
  return { update: (fraction, label) => bar.update(Math.floor(fraction * STEPS), { label }), stop: () => bar.stop() };
}
