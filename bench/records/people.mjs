const NAMES = [
  'Zoë Müller',
  'José Núñez',
  'Łucja Wiśniewska',
  'Søren Kjær',
  'Дмитрий Орлов',
  '佐藤 美咲',
  'Nguyễn Thị Hương',
  'ليلى حداد',
  'Siobhán O’Neill',
  'Sam Carter 🌱',
];
const PLACES = [
  ['São Paulo', 'São Paulo', 'BR'],
  ['Zürich', 'Zürich', 'CH'],
  ['Kraków', 'Małopolskie', 'PL'],
  ['東京', '東京都', 'JP'],
  ['Montréal', 'Québec', 'CA'],
  ['Amsterdam', 'Noord-Holland', 'NL'],
];

/** A made-up user, whose name is not ASCII. */
export function person(chance) {
  const [city, state, countryOrRegion] = chance.pick(PLACES);
  return {
    name: chance.pick(NAMES),
    email: `user-${chance.below(5000)}@example.com`,
    id: chance.guid(),
    address: chance.address(),
    place: { city, state, countryOrRegion },
  };
}
