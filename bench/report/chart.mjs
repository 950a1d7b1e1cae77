import { summaryOf } from '../statistics.mjs';
import { figure } from './tables.mjs';

const WIDTH = 760;
const MARGIN = 24;
const BARS_LEFT = 190;
const LONGEST_BAR = 450;
const ROW_HEIGHT = 24;
const STYLE = `
  text { font: 13px system-ui, sans-serif; fill: #1f2328 }
  .title { font-size: 17px; font-weight: 600 } .heading { font-weight: 600 } .note { fill: #59636e }
  .ours { fill: #0969da } .peer { fill: #afb8c1 } line { stroke: #1f2328 }`;

const escapeXml = (content) => content.replace(/[<&]/g, (character) => `&#${character.charCodeAt(0)};`);
const text = (x, y, content, kind = '') => `<text x="${x}" y="${y}" class="${kind}">${escapeXml(content)}</text>`;

/** CPU per record as bars from zero, on a scale for each workload, with a line over the range of the rounds. */
export function drawChart({ setting, workloads }) {
  const parts = [
    text(MARGIN, 34, 'CPU per record, in microseconds. Less is better.', 'title'),
    text(MARGIN, 54, `Node ${setting.node}, ${setting.cores} cores of ${setting.cpu}, ${setting.hub}`, 'note'),
    text(MARGIN, 72, 'Bars are medians, and lines span the rounds. Each workload has its own scale.', 'note'),
  ];
  let y = 72;
  for (const { title, measure, results } of workloads) {
    const measured = results.filter(({ state }) => state === 'measured');
    if (measure !== 'backlog' || new Set(measured.map(({ peer }) => peer)).size < 2) continue;
    const rows = measured.map((result) => ({ ...result, ...summaryOf(result, 'cpuUsPerRecord') }));
    const pixelsPerUs = LONGEST_BAR / Math.max(...rows.map(({ max }) => max));
    y += 1.5 * ROW_HEIGHT;
    parts.push(text(MARGIN, y, title, 'heading'));
    for (const row of rows.toSorted((one, other) => one.median - other.median)) {
      y += ROW_HEIGHT;
      parts.push(...bar(row, y, pixelsPerUs));
    }
  }
  const height = y + MARGIN;
  return `<svg xmlns="http://www.w3.org/2000/svg" width="${WIDTH}" height="${height}" viewBox="0 0 ${WIDTH} ${height}" role="img">
<title>CPU per record of rxhub and its peers</title>
<style>${STYLE}</style>
<rect width="100%" height="100%" rx="6" fill="#fff"/>
${parts.join('\n')}
</svg>
`;
}

function bar({ title, peer, median, min, max }, y, pixelsPerUs) {
  const length = (us) => Math.max(1, Math.round(us * pixelsPerUs));
  const isOurs = peer === 'rxhub';
  return [
    text(MARGIN, y, title),
    `<rect x="${BARS_LEFT}" y="${y - 13}" width="${length(median)}" height="17" class="${isOurs ? 'ours' : 'peer'}"/>`,
    `<line x1="${BARS_LEFT + length(min)}" x2="${BARS_LEFT + length(max)}" y1="${y - 4.5}" y2="${y - 4.5}"/>`,
    text(BARS_LEFT + length(max) + 8, y, figure(median), isOurs ? 'heading' : ''),
  ];
}
