// Cases with a fault each, beside sound ones.
const spin = (ms) => {
  const { user } = process.cpuUsage();
  while (process.cpuUsage().user - user < ms * 1000);
  return 'same';
};
const print = (text) => () => ({ args: ['--print', JSON.stringify(text)] });
const common = { against: 'a stand-in', size: 1, goal: 1 };
const library = { ...common, through: 'library', prepare: ({ size }) => size, baseline: (size) => [size] };
const whole = { ...common, through: 'process', baseline: print('right') };

export default [
  { ...library, name: 'sound/quick', ours: () => 'same', baseline: () => spin(10) },
  { ...library, name: 'sound/slow', ours: () => spin(10), baseline: () => 'same' },
  { ...whole, name: 'sound/process', size: undefined, goal: 0.01, ours: print('right') },
  { ...library, name: 'faulty/small', ours: () => [10] },
  { ...library, name: 'faulty/large', ours: () => [1] },
  { ...library, name: 'faulty/empty', ours: () => [], baseline: () => [] },
  { ...library, name: 'faulty/throws', ours: () => Promise.reject(new Error('No luck.')) },
  { ...whole, name: 'faulty/process', ours: print('wrong') },
  { ...whole, name: 'faulty/exit', ours: () => ({ args: ['--eval', 'console.log("right"); process.exit(3)'] }) },
];
