const [name, member] = process.argv.slice(2);
console.log(typeof require(name)[member]);
