import { paired, summaryOf } from '../statistics.mjs';
import { figure } from './tables.mjs';

const WIDTH = 860;
const MARGIN = 24;
const BARS_LEFT = 390;
const LONGEST_BAR = 290;
const BAR_HEIGHT = 14;
const ROW_HEIGHT = 42;
const HEAD_HEIGHT = 92;
const STYLE = `
  text { font: 13px system-ui, sans-serif; fill: #1f2328 }
  .title { font-size: 17px; font-weight: 600 } .ratio { font-weight: 600; text-anchor: end } .note { fill: #59636e }
  .ours { fill: #0969da } .peer { fill: #afb8c1 }`;

const escapeXml = (content) => content.replace(/[<&]/g, (character) => `&#${character.charCodeAt(0)};`);
const text = (x, y, content, kind = '') => `<text x="${x}" y="${y}" class="${kind}">${escapeXml(content)}</text>`;
const costOf = (result) => summaryOf(result, 'cpuUsPerRecord').median;

/** For each workload, rxhub's CPU per record beside that of its strongest peer, as bars from zero. */
export function drawChart({ setting, workloads }) {
  const duels = workloads.flatMap(duelOf);
  const parts = [
    text(MARGIN, 34, 'CPU per record of rxhub and its strongest peer. Less is better.', 'title'),
    text(MARGIN, 54, `Node ${setting.node}, ${setting.cores} cores of ${setting.cpu}, ${setting.hub}`, 'note'),
    text(MARGIN, 72, 'Medians, on a scale for each row. The ratio is the peer’s CPU divided by ours.', 'note'),
    ...duels.flatMap((duel, index) => row(duel, HEAD_HEIGHT + index * ROW_HEIGHT)),
  ];
  const height = HEAD_HEIGHT + duels.length * ROW_HEIGHT + MARGIN / 2;
  return `<svg xmlns="http://www.w3.org/2000/svg" width="${WIDTH}" height="${height}" viewBox="0 0 ${WIDTH} ${height}" role="img">
<title>CPU per record of rxhub and its peers</title>
<style>${STYLE}</style>
<rect width="100%" height="100%" rx="6" fill="#fff"/>
${parts.join('\n')}
</svg>
`;
}

/** None, where there is nothing to compare. */
function duelOf({ title, measure, results }) {
  if (measure !== 'steady' && measure !== 'cold') return [];
  const measured = results.filter(({ state }) => state === 'measured');
  const ours = measured.find(({ name }) => name === 'rxhub');
  const [strongest] = measured.filter(({ peer }) => peer !== 'rxhub').sort((one, other) => costOf(one) - costOf(other));
  return ours && strongest ? [{ title, ours, strongest }] : [];
}

function row({ title, ours, strongest }, top) {
  const pixelsPerUs = LONGEST_BAR / Math.max(costOf(ours), costOf(strongest));
  const bar = (result, y, kind) => {
    const length = Math.max(1, Math.round(costOf(result) * pixelsPerUs));
    return [
      `<rect x="${BARS_LEFT}" y="${y}" width="${length}" height="${BAR_HEIGHT}" class="${kind}"/>`,
      text(BARS_LEFT + length + 6, y + BAR_HEIGHT - 2, `${result.title}, ${figure(costOf(result))} µs`),
    ];
  };
  const middle = top + BAR_HEIGHT + 5;
  return [
    text(MARGIN, middle, title),
    text(BARS_LEFT - 12, middle, `${paired(strongest, ours, 'cpuUsPerRecord').median.toFixed(1)}×`, 'ratio'),
    ...bar(ours, top, 'ours'),
    ...bar(strongest, top + BAR_HEIGHT + 2, 'peer'),
  ];
}
