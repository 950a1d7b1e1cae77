const [name, member] = process.argv.slice(2);
console.log(typeof (await import(name))[member]);
