# Words that are a MAVEN type's trigger in one sense and not in another. Model-written and model-labelled.
# `corrected` and `alike` have the sense that is no such event, and `true` the one that is.
dev:
  - type: Attack
    corrected:
      - He died of a heart [attack] at his home in 1994.
      - The minister suffered a heart [attack] during the debate.
      - A second heart [attack] forced her to retire.
      - Doctors said that the heart [attack] had been mild.
      - Smoking raises the risk of a heart [attack] .
    alike:
      - The coach had a heart [attack] on the training ground.
      - Her father survived a massive heart [attack] last winter.
      - A heart [attack] was given as the cause of death.
      - She had a panic [attack] before the examination.
      - The boy was taken to hospital after an asthma [attack] .
      - Heart [attacks] are more common in cold weather.
    "true":
      - The rebels launched an [attack] on the garrison at dawn.
      - The [attack] on the harbour sank four ships.
      - A second [attack] forced the defenders to withdraw.
      - He died in a bomb [attack] on his convoy.
      - The cavalry [attacked] the left flank.
      - The village suffered several [attacks] during the war.
  - type: Arrest
    corrected:
      - The singer died of cardiac [arrest] in 2004.
      - He went into cardiac [arrest] on the operating table.
      - Cardiac [arrest] followed within minutes.
      - The nurse revived a patient in cardiac [arrest] .
      - An overdose caused respiratory [arrest] .
    alike:
      - The runner suffered a cardiac [arrest] near the finish.
      - Few people survive a cardiac [arrest] outside hospital.
      - The coroner blamed sudden cardiac [arrest] .
      - The drug can lead to respiratory [arrest] in children.
      - She collapsed with a cardiac [arrest] at the station.
      - His cardiac [arrest] lasted for six minutes.
    "true":
      - The [arrest] of the union's leader led to riots.
      - Police [arrested] forty people near the square.
      - He fled the country to avoid [arrest] .
      - A warrant was issued for her [arrest] .
      - His [arrest] followed within hours.
      - More [arrests] were made the next morning.
  - type: Use_firearm
    corrected:
      - The company [fired] its chief accountant in March.
      - He was [fired] from his job at the bank.
      - The club [fired] the manager after six defeats.
      - She was [fired] for being late.
      - The president [fired] two of his ministers.
    alike:
      - The newspaper [fired] its editor on Monday.
      - Three teachers were [fired] by the school board.
      - He was [fired] after only a month in the post.
      - The owner [fired] the whole kitchen staff.
      - The studio [fired] the director and hired another.
      - She had been [fired] from the orchestra.
    "true":
      - The soldiers [fired] into the crowd.
      - The ship [fired] a torpedo at the convoy.
      - Two shots were [fired] from a passing car.
      - The guards [fired] at the prisoners as they ran.
      - He [fired] his pistol twice.
      - The battery [fired] on the fort all night.
  - type: Conquering
    corrected:
      - The film [captured] the mood of the decade.
      - Her novel [captured] the public's imagination.
      - The photograph [captured] the joy of the crowd.
      - His speech [captured] the spirit of the age.
      - The painter [captured] the light of the coast.
    alike:
      - The song [captured] the feelings of a generation.
      - The story [captured] the attention of the press.
      - The camera [captured] the moment perfectly.
      - The portrait [captured] her character.
      - The play [captured] the hearts of its audience.
      - The book [captured] the essence of village life.
    "true":
      - The army [captured] the city after a long siege.
      - The fort was [captured] on the third day.
      - French troops [captured] the bridge.
      - The rebels [captured] two towns on the coast.
      - The marines [captured] the airfield at dawn.
      - His brigade [captured] the hill.
test:
  - type: Killing
    corrected:
      - The committee [killed] the bill in its first reading.
      - They [killed] time in a cafe near the station.
      - The editor [killed] the story before it was printed.
      - High costs [killed] the project.
      - The joke [killed] the conversation.
    alike:
      - The senate [killed] the proposal last week.
      - We [killed] an hour at the museum.
      - The board [killed] the merger.
      - Poor sales [killed] the magazine.
      - The governor [killed] the plan with a veto.
      - The rain [killed] the mood of the party.
    "true":
      - The explosion [killed] twelve miners.
      - The gunman [killed] two policemen.
      - The king was [killed] in the battle.
      - Floods [killed] hundreds of people.
      - The guards [killed] the prisoner.
      - A shell [killed] the captain.
  - type: Hostile_encounter
    corrected:
      - She died after a long [battle] with cancer.
      - He wrote about his [battle] with depression.
      - The actor lost his [battle] against leukaemia.
      - Her [battle] with addiction lasted ten years.
      - His [battle] with illness ended his career.
    alike:
      - The singer spoke of her [battle] with anorexia.
      - He retired after a short [battle] with pneumonia.
      - The poet's [battle] with alcohol is well known.
      - She won her [battle] against breast cancer.
      - His [battle] with diabetes began in childhood.
      - They described their son's [battle] with the disease.
    "true":
      - The [battle] lasted from dawn until noon.
      - He died in a [battle] with the Danes.
      - The fleet lost the [battle] against the Dutch.
      - Both armies prepared for [battle] .
      - After a long [battle] the town surrendered.
      - The [battle] ended the rebellion.
  - type: Destroying
    corrected:
      - The scandal [destroyed] his reputation.
      - The affair [destroyed] their marriage.
      - One mistake [destroyed] her confidence.
      - The lie [destroyed] all trust between them.
      - The review [destroyed] his hopes.
    alike:
      - The trial [destroyed] her career.
      - Jealousy [destroyed] their friendship.
      - The report [destroyed] the minister's credibility.
      - The defeat [destroyed] the team's morale.
      - The rumour [destroyed] his good name.
      - Debt [destroyed] their dreams.
    "true":
      - The fire [destroyed] the old church.
      - The storm [destroyed] two hundred houses.
      - Bombers [destroyed] the bridge.
      - The earthquake [destroyed] his village.
      - Four tanks were [destroyed] in the ambush.
      - The flood [destroyed] their crops.
  - type: Catastrophe
    corrected:
      - The remark caused a [storm] of protest.
      - The book met with a [storm] of criticism.
      - A political [storm] broke over the appointment.
      - The band took London by [storm] .
      - The verdict raised a [storm] of controversy.
    alike:
      - The new tax provoked a [storm] of complaints.
      - The minister faced a media [storm] .
      - Her first film took the festival by [storm] .
      - The article set off a [storm] of anger.
      - A diplomatic [storm] followed the speech.
      - The play ended in a [storm] of applause.
    "true":
      - The [storm] made landfall near Tampa.
      - A tropical [storm] flooded the coast.
      - The [storm] caused heavy damage to crops.
      - Three ships were lost in the [storm] .
      - A violent [storm] broke over the island.
      - The [storm] weakened as it moved north.
